#include <cstdio>
#include <cstdlib>

#include "tests/fake_driver/state.h"

namespace kiln::fake {
namespace {

int NumberFromEnvironment(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoi(text) : otherwise;
}

int GpuCount() { return NumberFromEnvironment("KILN_FAKE_GPUS", 1); }

}  // namespace

int Capability() { return NumberFromEnvironment("KILN_FAKE_CAPABILITY", 90); }

int LargestCluster() { return NumberFromEnvironment("KILN_FAKE_LARGEST_CLUSTER", 16); }

int MaxSharedBytes() {
  const int capability = Capability();
  if (capability == 80) return 163 << 10;
  return capability >= 90 && capability < 120 ? 227 << 10 : 99 << 10;
}

extern "C" {

CUresult cuInit(unsigned /*flags*/) {
  const Locked state;
  ++state->counts.inits;
  state->initialised = GpuCount() > 0;
  return state->initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = NumberFromEnvironment("KILN_FAKE_DRIVER_VERSION", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  switch (error) {
#define KILN_NAME(code) \
  case code:            \
    *name = #code;      \
    return CUDA_SUCCESS
    KILN_NAME(CUDA_ERROR_INVALID_CLUSTER_SIZE);
    KILN_NAME(CUDA_ERROR_INVALID_CONTEXT);
    KILN_NAME(CUDA_ERROR_INVALID_DEVICE);
    KILN_NAME(CUDA_ERROR_INVALID_HANDLE);
    KILN_NAME(CUDA_ERROR_INVALID_IMAGE);
    KILN_NAME(CUDA_ERROR_INVALID_VALUE);
    KILN_NAME(CUDA_ERROR_NO_DEVICE);
    KILN_NAME(CUDA_ERROR_NOT_FOUND);
    KILN_NAME(CUDA_ERROR_NOT_INITIALIZED);
    KILN_NAME(CUDA_ERROR_NOT_SUPPORTED);
    KILN_NAME(CUDA_ERROR_OUT_OF_MEMORY);
#undef KILN_NAME
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorString(CUresult /*error*/, const char** meaning) {
  *meaning = "from the fake driver";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = GpuCount();
  return Locked()->initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  if (!Locked()->initialised) return CUDA_ERROR_NOT_INITIALIZED;
  *device = ordinal;
  return ordinal >= 0 && ordinal < GpuCount() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  const char* chosen = std::getenv("KILN_FAKE_GPU_NAME");
  std::snprintf(name, size, "%s", chosen != nullptr ? chosen : "NVIDIA H100 80GB HBM3");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, Capability() / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, Capability() % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, NumberFromEnvironment("KILN_FAKE_SMS", 132)},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, MaxSharedBytes()},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
  };
  if (!values.contains(attribute)) return CUDA_ERROR_INVALID_VALUE;
  *value = values.at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialClusterSize(int* blocks, CUfunction /*function*/,
                                            const CUlaunchConfig* /*config*/) {
  *blocks = LargestCluster();
  return Capability() >= 90 ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuStreamIsCapturing(CUstream /*stream*/, CUstreamCaptureStatus* status) {
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const Locked state;
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return CUDA_ERROR_INVALID_VALUE;
  const bool placed = address == reinterpret_cast<CUdeviceptr>(state->placed_address);
  *static_cast<int*>(value) = placed ? state->placed_device : 0;
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace kiln::fake
