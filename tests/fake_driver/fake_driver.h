// A recording fake of the CUDA driver. It reads real cubins and enforces the driver's documented
// rules on contexts, tensor maps and launches, but runs no kernel. Any address is device memory.
//
// The GPUs are H100s unless the environment says otherwise, which is read on every query:
//   KILN_FAKE_GPUS=1  KILN_FAKE_CAPABILITY=90  KILN_FAKE_SMS=132  KILN_FAKE_DRIVER_VERSION=13000
//   KILN_FAKE_GPU_NAME="NVIDIA H100 80GB HBM3"  KILN_FAKE_LARGEST_CLUSTER=16
// The functions below have C linkage, so Python can call them through ctypes.
#pragma once

#include <cstdint>

extern "C" {

struct FakeCounts {
  uint64_t inits;
  uint64_t module_loads;
  uint64_t module_unloads;
  uint64_t launches;
};

struct FakeLaunch {
  void* stream;
  uint64_t context_id;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t cluster[3];  // Zeros if the attribute was not given.
  uint32_t shared_bytes;
  uint32_t pdl;
  int32_t carveout;  // -1 if never set.
  uint32_t parameter_bytes;
  char entry[1020];
  uint8_t parameters[4096];  // At the kernel's own offsets.
};

// What the fake's cuTensorMapEncodeTiled writes into a CUtensorMap.
struct FakeTensorMap {
  uint64_t address;
  uint64_t extents[5];
  uint64_t stride_bytes[4];
  uint32_t box[5];
  uint32_t rank;
  uint32_t type;
  uint32_t swizzle;
  uint32_t l2_promotion;
};

// Since the process began.
void FakeDriverCounts(FakeCounts* counts);
void FakeDriverLastLaunch(FakeLaunch* launch);

// Makes cuPointerGetAttribute say that `address`, and no longer any other, is on `device`.
void FakeDriverPlace(const void* address, int device);

// Makes the next cuModuleLoadData fail with this CUresult.
void FakeDriverFailNextLoad(int result);

}  // extern "C"

namespace kiln::fake {

inline FakeCounts Counts() {
  FakeCounts counts;
  FakeDriverCounts(&counts);
  return counts;
}

inline FakeLaunch LastLaunch() {
  FakeLaunch launch;
  FakeDriverLastLaunch(&launch);
  return launch;
}

}  // namespace kiln::fake
