#pragma once

#include <cuda.h>

#include <string_view>

#include "client/lib/status.h"

// The driver's functions that the library calls, by their exported names. All are in CUDA 12.0.
#define KILN_DRIVER_FUNCTIONS(X)        \
  X(cuCtxGetCurrent)                    \
  X(cuCtxGetDevice)                     \
  X(cuCtxGetId)                         \
  X(cuCtxSetCurrent)                    \
  X(cuDeviceGet)                        \
  X(cuDeviceGetAttribute)               \
  X(cuDeviceGetName)                    \
  X(cuDevicePrimaryCtxGetState)         \
  X(cuDevicePrimaryCtxRelease_v2)       \
  X(cuDevicePrimaryCtxRetain)           \
  X(cuDriverGetVersion)                 \
  X(cuFuncGetAttribute)                 \
  X(cuFuncSetAttribute)                 \
  X(cuGetErrorName)                     \
  X(cuGetErrorString)                   \
  X(cuInit)                             \
  X(cuLaunchKernelEx)                   \
  X(cuModuleGetFunction)                \
  X(cuModuleLoadData)                   \
  X(cuModuleUnload)                     \
  X(cuOccupancyMaxPotentialClusterSize) \
  X(cuPointerGetAttribute)              \
  X(cuStreamGetCtx)                     \
  X(cuStreamIsCapturing)                \
  X(cuTensorMapEncodeTiled)             \
  X(cuTensorMapReplaceAddress)          \
  X(cuThreadExchangeStreamCaptureMode)

namespace kiln::client {

// libcuda, opened on first use so that the library loads where there is no GPU.
struct Driver {
  // A failure is not remembered, and the result lives as long as the process.
  static Status Open(const Driver** driver);

  Status Check(CUresult result, std::string_view call) const {
    return result == CUDA_SUCCESS ? Status() : Failure(result, call);
  }
  Status Failure(CUresult result, std::string_view call) const;

#define KILN_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(*-macro-parentheses)
  KILN_DRIVER_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE

  // Null before CUDA 12.4.
  CUresult (*cuFuncGetParamInfo)(CUfunction, size_t index, size_t* offset, size_t* size) = nullptr;
};

}  // namespace kiln::client

#define KILN_TRY_CUDA(driver, function, ...) \
  KILN_TRY((driver).Check((driver).function(__VA_ARGS__), #function))
