// An FP8 product for each of G groups, as einsum("tgk,gnk->tgn") on the operands' own strides.
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels::batched {
namespace {

// The kernels see a batch of matrices, where callers put the group second.
View GroupsFirst(View view) {
  std::swap(view.batches, view.rows);
  std::swap(view.batch_stride, view.row_stride);
  return view;
}

class BatchedProblem : public gemm::MatmulProblem {
 public:
  using MatmulProblem::MatmulProblem;

  gemm::Matrices DeclareMatrices(RecipeBuilder& builder) const override {
    const Tensor a(builder, "x", v1::ELEMENT_TYPE_FP8_E4M3, 3);
    const Tensor a_scales(builder, "x_scales", v1::ELEMENT_TYPE_FP32, 3);
    const Tensor b(builder, "weights", v1::ELEMENT_TYPE_FP8_E4M3, 3);
    const Tensor b_scales(builder, "weight_scales", v1::ELEMENT_TYPE_FP32, 3);
    const Tensor d(builder, "out", v1::ELEMENT_TYPE_BF16, 3);
    const Value m = a.PlanOver(2);
    const int64_t groups = matmul.groups;
    const int64_t k_blocks = CeilDiv(matmul.k, gemm::kScaleBlock);
    return {.a = GroupsFirst(a.Aligned({m, groups, matmul.k})),
            .b = b.Aligned({groups, matmul.n, matmul.k}),
            .d = GroupsFirst(d.Output({m, groups, matmul.n})),
            .a_scales = GroupsFirst(a_scales.Strided({m, groups, k_blocks})),
            .b_scales = b_scales.Strided({groups, CeilDiv(matmul.n, gemm::kScaleBlock), k_blocks})};
  }

  Policies PoliciesFor(const gemm::Tiling& tiling) const override {
    Policies policies = MatmulProblem::PoliciesFor(tiling);
    policies.header = absl::StrCat("kernels/families/batched/", path.space, ".cuh");
    policies.scheduler = "batched::Scheduler";
    return policies;
  }
};

absl::StatusOr<std::unique_ptr<Problem>> Parse(Request request) {
  KILN_RETURN_IF_ERROR(gemm::RequireFp8(*request.arch));
  const gemm::Matmul matmul = {.loop = gemm::kFp8Loop, .groups = request.Integer("groups")};
  return std::make_unique<BatchedProblem>(std::move(request), matmul);
}

}  // namespace

void Register(Registry& registry) {
  registry.families.push_back(
      {DescribeFamily("batched", "out[m, g] = x[m, g] * weights[g]^T for each group g",
                      {Integer("n", "The rows of each matrix of weights", 1, gemm::kMaxN),
                       Integer("k", "The columns of x and of the weights", 0, gemm::kMaxK),
                       Choice("dtype", "The type of x and of the weights", {kFp8}),
                       Choice("layout", "Both are contiguous in K", {"nt"}),
                       Choice("out_dtype", "The type of out", {kBf16}),
                       Integer("groups", "The matrices of weights", 1, gemm::kMaxGroups, 1)}),
       Parse});
}

}  // namespace kiln::kernels::batched
