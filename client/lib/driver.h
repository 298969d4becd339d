#pragma once

#include <cuda.h>

#include <string_view>

#include "client/lib/status.h"

// libkiln, the Python package and the tools call these functions of the driver. Each goes by the
// name that CUDA 12.0 exports, whatever a later cuda.h renames it to.
#define KILN_DRIVER_FUNCTIONS(X)        \
  X(cuCtxGetCurrent)                    \
  X(cuCtxGetDevice)                     \
  X(cuCtxGetId)                         \
  X(cuCtxPopCurrent_v2)                 \
  X(cuCtxPushCurrent_v2)                \
  X(cuCtxSetCurrent)                    \
  X(cuDeviceGet)                        \
  X(cuDeviceGetAttribute)               \
  X(cuDeviceGetName)                    \
  X(cuDevicePrimaryCtxGetState)         \
  X(cuDevicePrimaryCtxRelease_v2)       \
  X(cuDevicePrimaryCtxRetain)           \
  X(cuDriverGetVersion)                 \
  X(cuEventCreate)                      \
  X(cuEventDestroy_v2)                  \
  X(cuEventElapsedTime)                 \
  X(cuEventRecord)                      \
  X(cuFuncGetAttribute)                 \
  X(cuFuncSetAttribute)                 \
  X(cuGetErrorName)                     \
  X(cuGetErrorString)                   \
  X(cuGraphDestroy)                     \
  X(cuGraphExecDestroy)                 \
  X(cuGraphInstantiateWithFlags)        \
  X(cuGraphLaunch)                      \
  X(cuInit)                             \
  X(cuLaunchKernelEx)                   \
  X(cuMemAlloc_v2)                      \
  X(cuMemFree_v2)                       \
  X(cuMemcpyDtoDAsync_v2)               \
  X(cuMemcpyDtoHAsync_v2)               \
  X(cuMemcpyHtoDAsync_v2)               \
  X(cuMemsetD8Async)                    \
  X(cuModuleGetFunction)                \
  X(cuModuleLoadData)                   \
  X(cuModuleUnload)                     \
  X(cuOccupancyMaxPotentialClusterSize) \
  X(cuPointerGetAttribute)              \
  X(cuStreamBeginCapture_v2)            \
  X(cuStreamCreate)                     \
  X(cuStreamDestroy_v2)                 \
  X(cuStreamEndCapture)                 \
  X(cuStreamGetCtx)                     \
  X(cuStreamIsCapturing)                \
  X(cuStreamSynchronize)                \
  X(cuTensorMapEncodeTiled)             \
  X(cuTensorMapReplaceAddress)          \
  X(cuThreadExchangeStreamCaptureMode)

namespace kiln::client {

// This is libcuda. It is opened on first use, so that a program starts where there is no GPU.
struct Driver {
  // A failure is not remembered, and the result lives as long as the process.
  static Status Open(const Driver** driver);
  // Tells a driver that is too old to open from none at all.
  static bool IsInstalled();

  Status Check(CUresult result, std::string_view call) const {
    return result == CUDA_SUCCESS ? Status() : Failure(result, call);
  }
  Status Failure(CUresult result, std::string_view call) const;

#define KILN_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(*-macro-parentheses)
  KILN_DRIVER_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE

  // This is null before CUDA 12.4.
  CUresult (*cuFuncGetParamInfo)(CUfunction, size_t index, size_t* offset, size_t* size) = nullptr;
};

}  // namespace kiln::client

#define KILN_TRY_CUDA(driver, function, ...) \
  KILN_TRY((driver).Check((driver).function(__VA_ARGS__), #function))
