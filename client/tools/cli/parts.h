#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

// The parts are the ways in which `kiln exec` gets under an engine. Each is only a change to the
// environment.
namespace kiln::tools::cli {

struct Setup {
  // Files that the variables name are made here.
  std::filesystem::path folder;
  std::map<std::string, std::string> variables;
};

struct Part {
  const char* name;
  // Fails, saying why, if the part cannot work here.
  absl::Status (*turn_on)(Setup& setup);
  // An image or an outer `kiln exec` may have turned it on.
  void (*turn_off)(Setup& setup);
};

std::span<const Part> AllParts();

// Returns the folders that the `python3` on PATH imports from.
std::vector<std::string> PythonFolders();

}  // namespace kiln::tools::cli
