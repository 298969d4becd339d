#pragma once

#include <cublasLt.h>

#include <memory>
#include <type_traits>

#include "absl/status/statusor.h"
#include "client/tools/harness/workload.h"

namespace kiln::bench {

namespace harness = tools::harness;

// A dense "nt" GEMM in FP8 with block scales, or in BF16, through cuBLASLt.
class LtGemm {
 public:
  // Times the first few algorithms that cuBLASLt's heuristic offers, and keeps the fastest.
  static absl::StatusOr<LtGemm> Create(cublasLtHandle_t handle, harness::Device& device,
                                       kiln_client* client, v1::RequestKey key);

  absl::Status Launch(int copy) const;

  // For FP8, M and the pitch of the weights' scales are padded to multiples of 4, as cuBLASLt
  // needs.
  const harness::Workload& workload() const { return workload_; }

 private:
  template <typename Handle>
  using Shared = std::shared_ptr<std::remove_pointer_t<Handle>>;

  LtGemm() = default;
  absl::Status Describe();
  absl::Status PointAtScales(int copy) const;
  absl::Status ChooseAlgorithm();

  cublasLtHandle_t handle_ = nullptr;
  harness::Workload workload_;
  harness::Buffer workspace_;
  Shared<cublasLtMatmulDesc_t> operation_;
  Shared<cublasLtMatrixLayout_t> weights_, activations_, output_;
  cublasLtMatmulAlgo_t algorithm_{};
};

}  // namespace kiln::bench
