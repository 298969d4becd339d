#pragma once

#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "client/lib/driver.h"

namespace kiln::tools::harness {

// Loads and initialises the driver on first use.
absl::Status LoadDriver();

// Requires that LoadDriver() has succeeded.
const client::Driver& Cuda();

absl::Status CudaStatus(CUresult result, const char* call);

// KILN_CUDA(cuMemAlloc, &address, bytes) calls the driver, and returns from the caller on an error.
#define KILN_CUDA(function, ...)                           \
  KILN_RETURN_IF_ERROR(::kiln::tools::harness::CudaStatus( \
      ::kiln::tools::harness::Cuda().function(__VA_ARGS__), #function))

}  // namespace kiln::tools::harness
