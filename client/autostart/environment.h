#pragma once

#include <string>

namespace kiln::autostart {

// Returns nothing for a variable that is not set.
std::string Variable(const char* name);

// Returns true unless the variable is unset, empty or "0".
bool IsSwitchedOn(const char* name);

// Returns the real path of `program`, or else its name, for the error when it is run.
std::string Locate(const std::string& program);

// Returns the program of that name in the running program's folder if there is one, else the name.
std::string BesideThisProgram(const char* name);

}  // namespace kiln::autostart
