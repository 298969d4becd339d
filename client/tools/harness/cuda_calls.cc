#include "client/tools/harness/cuda_calls.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"

namespace kiln::tools::harness {
namespace {

Driver loaded_driver;

absl::Status BindAndInitialise() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return absl::NotFoundError(absl::StrCat("no GPU: cannot load the driver (", dlerror(), ")"));
  }
  absl::Status status;
  const auto bind = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(library, symbol));
    if (function == nullptr) {
      status.Update(absl::FailedPreconditionError(
          absl::StrCat("the GPU driver is too old: it lacks ", symbol)));
    }
  };
  // cuda.h renames functions to their current version, so expand the name before quoting it.
#define KILN_QUOTE(symbol) #symbol
#define KILN_BIND_FUNCTION(name) bind(loaded_driver.name, KILN_QUOTE(name));
  KILN_HARNESS_DRIVER_FUNCTIONS(KILN_BIND_FUNCTION)
#undef KILN_BIND_FUNCTION
#undef KILN_QUOTE
  bind(loaded_driver.event_elapsed_time, "cuEventElapsedTime");
  KILN_RETURN_IF_ERROR(status);

  const CUresult result = loaded_driver.cuInit(0);
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) {
    return absl::NotFoundError("no GPU: the driver sees no device");
  }
  return CudaStatus(result, "cuInit");
}

}  // namespace

absl::Status LoadDriver() {
  static const absl::Status status = BindAndInitialise();
  return status;
}

const Driver& Cuda() { return loaded_driver; }

absl::Status CudaStatus(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  const char* name = nullptr;
  Cuda().cuGetErrorName(result, &name);
  return {result == CUDA_ERROR_OUT_OF_MEMORY ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat(call, " failed: ", name != nullptr ? name : "unknown error")};
}

}  // namespace kiln::tools::harness
