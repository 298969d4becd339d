#include "client/tools/harness/cuda_calls.h"

namespace kiln::tools::harness {
namespace {

const client::Driver* loaded_driver = nullptr;

absl::Status OpenAndInitialise() {
  if (const client::Status opened = client::Driver::Open(&loaded_driver); !opened.ok()) {
    return client::Driver::IsInstalled() ? absl::FailedPreconditionError(opened.message())
                                         : absl::NotFoundError("no GPU: " + opened.message());
  }
  const CUresult result = Cuda().cuInit(0);
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) {
    return absl::NotFoundError("no GPU: the driver sees no device");
  }
  return CudaStatus(result, "cuInit");
}

}  // namespace

absl::Status LoadDriver() {
  static const absl::Status status = OpenAndInitialise();
  return status;
}

const client::Driver& Cuda() { return *loaded_driver; }

absl::Status CudaStatus(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return {result == CUDA_ERROR_OUT_OF_MEMORY ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          Cuda().Failure(result, call).message()};
}

}  // namespace kiln::tools::harness
