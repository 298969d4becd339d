#include "bench/cublaslt/lt_gemm.h"

#include <array>
#include <cmath>
#include <span>

#include "absl/strings/str_cat.h"
#include "base/statistics.h"
#include "base/status_macros.h"
#include "client/tools/harness/timing.h"

#define KILN_LT(function, ...)                                                              \
  if (const cublasStatus_t result = function(__VA_ARGS__); result != CUBLAS_STATUS_SUCCESS) \
  return absl::InternalError(absl::StrCat(#function " failed: ", cublasLtGetStatusName(result)))

namespace kiln::bench {
namespace {

using harness::MatrixBatch;

// What NVIDIA recommends for Hopper.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;

template <typename T>
absl::Status SetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name,
                          T value) {
  KILN_LT(cublasLtMatmulDescSetAttribute, operation, name, &value, sizeof(value));
  return absl::OkStatus();
}

// cuBLASLt is column-major, so it sees each matrix transposed.
absl::StatusOr<std::shared_ptr<std::remove_pointer_t<cublasLtMatrixLayout_t>>> LayoutOf(
    const MatrixBatch& tensor) {
  cublasLtMatrixLayout_t layout = nullptr;
  KILN_LT(cublasLtMatrixLayoutCreate, &layout,
          tensor.dtype == KILN_BF16 ? CUDA_R_16BF : CUDA_R_8F_E4M3, tensor.columns, tensor.rows,
          tensor.row_stride);
  return std::shared_ptr<std::remove_pointer_t<cublasLtMatrixLayout_t>>(
      layout, cublasLtMatrixLayoutDestroy);
}

}  // namespace

absl::StatusOr<LtGemm> LtGemm::Create(cublasLtHandle_t handle, harness::Device& device,
                                      kiln_client* client, v1::RequestKey key) {
  if (key.op() != "gemm" || key.layout() != "nt") {
    return absl::InvalidArgumentError("only the operation gemm in the layout nt is compared");
  }
  const bool fp8 = key.dtype() == "fp8";
  if (fp8) key.mutable_shape()->set_m(harness::RoundUp(key.shape().m(), 4));
  LtGemm gemm;
  gemm.handle_ = handle;
  KILN_ASSIGN_OR_RETURN(gemm.workload_, harness::Workload::Create(device, client, key));
  if (fp8) {
    MatrixBatch& scales = gemm.workload_.b_scales;
    scales = MatrixBatch::Of(KILN_FP32, 0, scales.rows, scales.columns,
                             MatrixBatch::Order::kRowMajor, 4);
    KILN_RETURN_IF_ERROR(scales.Randomise(device, harness::Role::kBScales, gemm.workload_.copies));
  }
  KILN_ASSIGN_OR_RETURN(gemm.workspace_, harness::Device::Allocate(kWorkspaceBytes));
  KILN_RETURN_IF_ERROR(gemm.Describe());
  KILN_RETURN_IF_ERROR(gemm.ChooseAlgorithm());
  return gemm;
}

// D^T = B * A^T, so the weights are cuBLASLt's A and the activations its B.
absl::Status LtGemm::Describe() {
  KILN_ASSIGN_OR_RETURN(weights_, LayoutOf(workload_.b));
  KILN_ASSIGN_OR_RETURN(activations_, LayoutOf(workload_.a));
  KILN_ASSIGN_OR_RETURN(output_, LayoutOf(workload_.d));
  cublasLtMatmulDesc_t operation = nullptr;
  KILN_LT(cublasLtMatmulDescCreate, &operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  operation_.reset(operation, cublasLtMatmulDescDestroy);
  KILN_RETURN_IF_ERROR(SetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T));
  if (!workload_.a_scales.present()) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(SetAttribute(operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE,
                                    CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F));
  KILN_RETURN_IF_ERROR(SetAttribute(operation, CUBLASLT_MATMUL_DESC_B_SCALE_MODE,
                                    CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F));
  return PointAtScales(0);
}

absl::Status LtGemm::PointAtScales(int copy) const {
  if (!workload_.a_scales.present()) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(SetAttribute(operation_.get(), CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
                                    workload_.b_scales.View(copy).data));
  return SetAttribute(operation_.get(), CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
                      workload_.a_scales.View().data);
}

absl::Status LtGemm::ChooseAlgorithm() {
  cublasLtMatmulPreferenceOpaque_t preference;
  KILN_LT(cublasLtMatmulPreferenceInit, &preference);
  KILN_LT(cublasLtMatmulPreferenceSetAttribute, &preference,
          CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kWorkspaceBytes, sizeof(kWorkspaceBytes));
  std::array<cublasLtMatmulHeuristicResult_t, 8> offers{};
  int count = 0;
  KILN_LT(cublasLtMatmulAlgoGetHeuristic, handle_, operation_.get(), weights_.get(),
          activations_.get(), output_.get(), output_.get(), &preference, offers.size(),
          offers.data(), &count);
  if (count == 0) return absl::UnimplementedError("cuBLASLt has no algorithm for this shape");

  cublasLtMatmulAlgo_t best{};
  double least = HUGE_VAL;
  for (const cublasLtMatmulHeuristicResult_t& offer : std::span(offers).first(count)) {
    algorithm_ = offer.algo;
    // The first launch loads the kernel, which is best kept out of a capture.
    KILN_RETURN_IF_ERROR(Launch(0));
    KILN_ASSIGN_OR_RETURN(const auto graph, harness::LaunchGraph::Capture(
                                                workload_, [&](int copy) { return Launch(copy); },
                                                harness::StandardLaunches(workload_)));
    KILN_ASSIGN_OR_RETURN(const std::vector<double> samples, graph.Time(3));
    if (Median(samples) < least) {
      least = Median(samples);
      best = algorithm_;
    }
  }
  algorithm_ = best;
  return absl::OkStatus();
}

absl::Status LtGemm::Launch(int copy) const {
  KILN_RETURN_IF_ERROR(PointAtScales(copy));
  const float alpha = 1;
  const float beta = 0;
  void* d = workload_.d.View().data;
  KILN_LT(cublasLtMatmul, handle_, operation_.get(), &alpha, workload_.b.View(copy).data,
          weights_.get(), workload_.a.View().data, activations_.get(), &beta, d, output_.get(), d,
          output_.get(), &algorithm_, workspace_.get(), kWorkspaceBytes,
          workload_.device->stream());
  return absl::OkStatus();
}

}  // namespace kiln::bench
