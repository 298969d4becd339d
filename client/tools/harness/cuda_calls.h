#pragma once

#include <cuda.h>

#include "absl/status/statusor.h"
#include "base/status_macros.h"

namespace kiln::tools::harness {

#define KILN_HARNESS_DRIVER_FUNCTIONS(X) \
  X(cuGetErrorName)                      \
  X(cuInit)                              \
  X(cuDriverGetVersion)                  \
  X(cuDeviceGet)                         \
  X(cuDeviceGetName)                     \
  X(cuDeviceGetAttribute)                \
  X(cuDevicePrimaryCtxRetain)            \
  X(cuDevicePrimaryCtxRelease)           \
  X(cuCtxSetCurrent)                     \
  X(cuMemAlloc)                          \
  X(cuMemFree)                           \
  X(cuMemcpyHtoDAsync)                   \
  X(cuMemcpyDtoDAsync)                   \
  X(cuMemcpyDtoHAsync)                   \
  X(cuMemsetD8Async)                     \
  X(cuStreamCreate)                      \
  X(cuStreamDestroy)                     \
  X(cuStreamSynchronize)                 \
  X(cuStreamBeginCapture)                \
  X(cuStreamEndCapture)                  \
  X(cuGraphInstantiateWithFlags)         \
  X(cuGraphLaunch)                       \
  X(cuGraphDestroy)                      \
  X(cuGraphExecDestroy)                  \
  X(cuEventCreate)                       \
  X(cuEventDestroy)                      \
  X(cuEventRecord)

// The CUDA driver, opened at run time so that the program starts where there is none.
struct Driver {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define KILN_DECLARE_FUNCTION(name) decltype(&::name) name;
  KILN_HARNESS_DRIVER_FUNCTIONS(KILN_DECLARE_FUNCTION)
#undef KILN_DECLARE_FUNCTION
  // Bound to its first version: cuda.h may name one that drivers before 12.8 lack.
  CUresult (*event_elapsed_time)(float* milliseconds, CUevent start, CUevent end);
};

// Loads and initialises the driver on first use.
absl::Status LoadDriver();

// Requires that LoadDriver() has succeeded.
const Driver& Cuda();

absl::Status CudaStatus(CUresult result, const char* call);

// KILN_CUDA(cuMemAlloc, &address, bytes) calls the driver, and returns from the caller on an error.
#define KILN_CUDA(function, ...)                           \
  KILN_RETURN_IF_ERROR(::kiln::tools::harness::CudaStatus( \
      ::kiln::tools::harness::Cuda().function(__VA_ARGS__), #function))

}  // namespace kiln::tools::harness
