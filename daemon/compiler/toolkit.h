#pragma once

#include <string>
#include <vector>

namespace kiln::compiler {

// These are the parts of one CUDA installation. Any of them may be missing, and is then empty.
struct Toolkit {
  std::string root;
  std::string nvrtc_library;
  std::string nvcc;
  std::vector<std::string> include_directories;
  // This is the gcc on PATH, which NVCC needs as its preprocessor.
  std::string host_compiler;

  bool operator==(const Toolkit&) const = default;
};

// Returns where toolkits are looked for: only `location`, if it is not empty. See Options::toolkit.
std::vector<std::string> ToolkitLocations(const std::string& location);

// Returns every toolkit there that has a compiler, whether or not it works, in order of preference.
std::vector<Toolkit> FindToolkits(const std::string& location);

// Returns the first of those with NVRTC.
Toolkit FindToolkit(const std::string& location);

Toolkit ToolkitAt(const std::string& root);

// Returns what to tell the operator if users' sources would miss headers in `toolkit`, or else
// nothing.
std::string MissingHeaders(const Toolkit& toolkit);

}  // namespace kiln::compiler
