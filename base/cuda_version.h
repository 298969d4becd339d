#pragma once

#include <string>

namespace kiln {

// CUDA counts its versions as 1000 * major + 10 * minor, so this turns 12090 into "12.9".
inline std::string CudaVersionName(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// Returns true if a driver of this version, or 0 if that is unknown, loads cubins of that toolkit.
// CUDA keeps cubins compatible within a major version.
inline bool DriverLoads(int driver_version, int toolkit_version) {
  return driver_version <= 0 || driver_version / 1000 >= toolkit_version / 1000;
}

}  // namespace kiln
