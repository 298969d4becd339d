#pragma once

#include <array>
#include <memory>

#include "client/cli/command.h"

namespace kiln::cli {

// Each is defined in the file of its name under commands/.
std::unique_ptr<Command> MakeGetCommand();

struct CommandEntry {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
};

// In the order of `kiln --help`.
inline constexpr std::array kCommands = {
    CommandEntry{"get", "Fetch one kernel's cubin, compiling it if need be", MakeGetCommand},
};

}  // namespace kiln::cli
