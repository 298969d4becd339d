#pragma once

#include <map>
#include <string>

namespace kiln::sources {

// What the operator decides about users' own kernels.
struct Settings {
  bool enabled = true;
  // Include directories, by the name that a request uses.
  std::map<std::string, std::string> libraries;
};

}  // namespace kiln::sources
