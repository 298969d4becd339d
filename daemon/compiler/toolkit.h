#pragma once

#include <string>
#include <vector>

namespace kiln::compiler {

// The parts of one CUDA installation. Any of them may be missing, and is then empty.
struct Toolkit {
  std::string nvrtc_library;
  std::string nvcc;
  std::vector<std::string> include_directories;
  // The gcc on PATH, which NVCC needs as its preprocessor.
  std::string host_compiler;
  // Where the parts were looked for, for error messages.
  std::string searched;
};

// Looks only under `location` if it is not empty; see Options::toolkit.
Toolkit FindToolkit(const std::string& location);

}  // namespace kiln::compiler
