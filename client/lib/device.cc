#include "client/lib/device.h"

#include <array>

namespace kiln::client {
namespace {

Status InitialiseDriver(const Driver& driver) {
  const CUresult result = driver.cuInit(0);
  Status status = driver.Check(result, "cuInit");
  if (result == CUDA_ERROR_NO_DEVICE) {
    return Error(KILN_UNSUPPORTED, "no GPU is visible: ", status.message());
  }
  if (result == CUDA_ERROR_NOT_INITIALIZED) {
    return Error(KILN_CUDA_ERROR, status.message(),
                 ": CUDA does not work in a process forked after its parent used the GPU");
  }
  return status;
}

Status BindContext(const Driver& driver, CUstream stream, const void* memory, CUcontext& context) {
  KILN_TRY(InitialiseDriver(driver));
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
    KILN_TRY_CUDA(driver, cuStreamGetCtx, stream, &context);
  } else {
    int ordinal = 0;
    if (memory != nullptr &&
        driver.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                     reinterpret_cast<CUdeviceptr>(memory)) != CUDA_SUCCESS) {
      return Error(KILN_INVALID_ARGUMENT, "the first operand is not in device memory");
    }
    CUdevice device = 0;
    KILN_TRY_CUDA(driver, cuDeviceGet, &device, ordinal);
    // Never released, as the runtime's own reference is not.
    KILN_TRY_CUDA(driver, cuDevicePrimaryCtxRetain, &context, device);
  }
  return driver.Check(driver.cuCtxSetCurrent(context), "cuCtxSetCurrent");
}

}  // namespace

Status Device::Query(const Driver& driver) {
  KILN_TRY_CUDA(driver, cuCtxGetDevice, &handle);
  int minor = 0;
  for (const auto& [value, attribute] : {
           std::pair{&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
           std::pair{&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
           std::pair{&sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
           std::pair{&max_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
       }) {
    KILN_TRY_CUDA(driver, cuDeviceGetAttribute, value, attribute, handle);
  }
  arch = Concat("sm_", major, minor, major == 9 && minor == 0 ? "a" : "");
  std::array<char, 256> name{};
  KILN_TRY_CUDA(driver, cuDeviceGetName, name.data(), name.size() - 1, handle);
  model = name.data();
  return driver.Check(driver.cuDriverGetVersion(&driver_version), "cuDriverGetVersion");
}

bool Device::AllowsPdl(const Driver& driver, void* stream) const {
  constexpr int kFirstDriverWithPdlInGraphs = 12030;
  if (!IsHopperOrLater()) return false;
  if (driver_version >= kFirstDriverWithPdlInGraphs) return true;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver.cuStreamIsCapturing(static_cast<CUstream>(stream), &capture) == CUDA_SUCCESS &&
         capture == CU_STREAM_CAPTURE_STATUS_NONE;
}

Status CurrentContextId(const Driver& driver, void* stream, const void* memory, ContextId& id) {
  if (driver.cuCtxGetId(nullptr, &id) == CUDA_SUCCESS) return {};
  CUcontext context = nullptr;
  if (driver.cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == nullptr) {
    KILN_TRY(BindContext(driver, static_cast<CUstream>(stream), memory, context));
  }
  return driver.Check(driver.cuCtxGetId(context, &id), "cuCtxGetId");
}

}  // namespace kiln::client
