#pragma once

#include <string>

namespace kiln {

// CUDA counts its versions as 1000 * major + 10 * minor, so this turns 12090 into "12.9".
inline std::string CudaVersionName(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace kiln
