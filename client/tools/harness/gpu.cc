#include "client/tools/harness/gpu.h"

#include <array>

#include "client/tools/harness/cuda_calls.h"

namespace kiln::tools::harness {

absl::StatusOr<GpuInfo> DescribeGpu() {
  KILN_RETURN_IF_ERROR(LoadDriver());
  CUdevice device = 0;
  KILN_CUDA(cuDeviceGet, &device, 0);
  GpuInfo gpu;
  std::array<char, 256> name{};
  int major = 0;
  int minor = 0;
  KILN_CUDA(cuDeviceGetName, name.data(), name.size() - 1, device);
  KILN_CUDA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  KILN_CUDA(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  KILN_CUDA(cuDeviceGetAttribute, &gpu.sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  KILN_CUDA(cuDriverGetVersion, &gpu.driver_version);
  gpu.model = name.data();
  gpu.capability = 10 * major + minor;
  return gpu;
}

}  // namespace kiln::tools::harness
