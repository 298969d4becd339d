#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace kiln::tools::harness {

struct GpuInfo {
  std::string model;
  int capability = 0;  // Compute capability 9.0 is 90.
  int sm_count = 0;
  int driver_version = 0;  // CUDA 12.8 is 12080.
};

// Describes the first visible GPU, and creates no context. With no driver or no device, it returns
// NOT_FOUND.
absl::StatusOr<GpuInfo> DescribeGpu();

}  // namespace kiln::tools::harness
