#pragma once

#include <map>
#include <string>

namespace kiln::sources {

// This is what the operator decides about users' own kernels.
struct Settings {
  bool enabled = true;
  // These are include directories, by the name that a request uses.
  std::map<std::string, std::string> libraries;
};

}  // namespace kiln::sources
