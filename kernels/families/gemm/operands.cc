#include "kernels/families/gemm/operands.h"

#include <vector>

#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels {
namespace {

constexpr int kScaleBlock = 128;
constexpr int kMaxPartialSums = 1024;

Tensor::Contiguous ContiguousAxis(bool k_major) {
  return k_major ? Tensor::Contiguous::kColumns : Tensor::Contiguous::kRows;
}

Value DeclareGroups(const Problem& problem, RecipeBuilder& builder, Value m) {
  const bool sizes = problem.group_layout == GroupLayout::kSizes;
  return Tensor(builder, "groups", sizes ? v1::ELEMENT_TYPE_INT64 : v1::ELEMENT_TYPE_INT32, 1)
      .Packed(problem.group_layout == GroupLayout::kIndex ? m : problem.groups);
}

// Dense and grouped, FP8 and BF16: a, [a_scales], b, [b_scales], d, [c or groups].
Operands DeclareGemm(const Problem& problem, RecipeBuilder& builder) {
  const bool fp8 = problem.dtype == Dtype::kFp8;
  const bool grouped = problem.group_layout != GroupLayout::kNone;
  const bool masked = problem.group_layout == GroupLayout::kCounts;
  const auto input = fp8 ? v1::ELEMENT_TYPE_FP8_E4M3 : v1::ELEMENT_TYPE_BF16;
  const auto output =
      problem.out_dtype == Dtype::kFp32 ? v1::ELEMENT_TYPE_FP32 : v1::ELEMENT_TYPE_BF16;
  const auto shape = [&](bool per_group, Value rows, Value columns) {
    return per_group ? std::vector<Value>{problem.groups, rows, columns}
                     : std::vector<Value>{rows, columns};
  };
  const int a_rank = masked ? 3 : 2;
  const int b_rank = grouped ? 3 : 2;
  const int64_t k_blocks = CeilDiv(problem.k, kScaleBlock);

  Operands operands;
  const Tensor a(builder, "a", input, a_rank);
  const Value m = a.Extent(1);
  operands.a = a.Aligned(shape(masked, m, problem.k), ContiguousAxis(problem.a_k_major));
  if (fp8) {
    operands.a_scales = Tensor(builder, "a_scales", v1::ELEMENT_TYPE_FP32, a_rank)
                            .Strided(shape(masked, m, k_blocks));
  }
  operands.b =
      Tensor(builder, "b", input, b_rank)
          .Aligned(shape(grouped, problem.n, problem.k), ContiguousAxis(problem.b_k_major));
  if (fp8) {
    operands.b_scales = Tensor(builder, "b_scales", v1::ELEMENT_TYPE_FP32, b_rank)
                            .Strided(shape(grouped, CeilDiv(problem.n, kScaleBlock), k_blocks));
  }
  operands.d = Tensor(builder, "d", output, a_rank).Output(shape(masked, m, problem.n));
  if (problem.accumulate) operands.c = Tensor(builder, "c", output, 2).Aligned({m, problem.n});
  if (grouped) operands.groups = DeclareGroups(problem, builder, m);
  return operands;
}

// a, b, d, square_sums. A leading axis on the outputs asks for that many partial sums over K.
Operands DeclareHcPrenorm(const Problem& problem, RecipeBuilder& builder) {
  const Tensor a(builder, "a", v1::ELEMENT_TYPE_BF16, 2);
  const Tensor b(builder, "b", v1::ELEMENT_TYPE_FP32, 2);
  const Tensor d(builder, "d", v1::ELEMENT_TYPE_FP32, 3, /*optional_batch=*/true);
  const Tensor square_sums(builder, "square_sums", v1::ELEMENT_TYPE_FP32, 2, true);
  const Value m = a.Extent(1);
  const Value splits = d.Extent(2);
  builder.Require(Less(0, splits) & Less(splits, kMaxPartialSums + 1),
                  "d must hold from 1 to {} partial sums, not {}", {kMaxPartialSums, splits});

  Operands operands;
  operands.a = a.Aligned({m, problem.k});
  operands.b = b.Aligned({problem.n, problem.k});
  operands.d = d.Output({splits, m, problem.n});
  // The device sees a batch of one-column matrices.
  const View sums = square_sums.StridedOutput({splits, m});
  operands.square_sums = {
      .address = sums.address, .batch_stride = sums.row_stride, .row_stride = sums.column_stride};
  operands.partial_sums = splits;
  return operands;
}

}  // namespace

Operands DeclareOperands(const Problem& problem, RecipeBuilder& builder) {
  Operands operands = problem.op == Op::kHcPrenorm ? DeclareHcPrenorm(problem, builder)
                                                   : DeclareGemm(problem, builder);
  builder.Require(Less(operands.m(), kMaxM + 1), "a must have at most {} rows, not {}",
                  {kMaxM, operands.m()});
  return operands;
}

}  // namespace kiln::kernels
