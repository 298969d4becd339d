#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace kiln::tools::harness {

struct GpuInfo {
  std::string model;
  int capability = 0;  // 90 for compute capability 9.0.
  int sm_count = 0;
  int driver_version = 0;  // 1000 * major + 10 * minor.
};

// The first visible GPU. Creates no context. Not-found if there is no driver or no device.
absl::StatusOr<GpuInfo> DescribeGpu();

}  // namespace kiln::tools::harness
