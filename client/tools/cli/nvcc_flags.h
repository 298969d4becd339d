#pragma once

#include <string>
#include <vector>

namespace kiln::tools::cli {

// Rewrites the flags that follow `compile` in a command line from nvcc's spelling to that
// command's, such as -arch=sm_80 to --arch=sm_80 and -O3 to --option=-O3. CLI11 cannot read them
// itself: it would take -lineinfo for the library "ineinfo".
std::vector<std::string> RespellNvccFlags(std::vector<std::string> words);

}  // namespace kiln::tools::cli
