#include "kernels/families/gemm/launch.h"

#include <algorithm>

namespace kiln::kernels {

Value BandHeight(const Problem& problem, const Candidate& candidate, Value rows) {
  // A wave of tiles reads least from memory when it is about square: this many rows, on 132 SMs.
  constexpr int kWaveRows = 2048;
  const int unit_m = candidate.tile_m * candidate.cluster_m;
  Value tallest = std::clamp(kWaveRows / unit_m, 1, 16);

  // A wave across a narrow D is about square anyway. There a low band gives the blocks of one GPC
  // a square of their own, where a tall one would send all of A to every GPC.
  constexpr int kNarrowColumns = 3072;
  constexpr int kFewRows = 448;  // A second band of so few would cost more than it saves.
  if (candidate.path == Path::kWgmma && problem.op == Op::kGemm && problem.n <= kNarrowColumns) {
    tallest = Select(Less(kFewRows, rows), candidate.cluster_m > 1 ? 3 : 4, tallest);
  }
  return Max(Min(CeilDiv(rows, unit_m), tallest), 1);
}

Value CountUnits(const Problem& problem, const Candidate& candidate, const Operands& operands) {
  const Value m = operands.m();
  const int64_t across = CeilDiv(problem.n, int64_t{candidate.tile_n} * candidate.cluster_n);
  const Value down = CeilDiv(m, int64_t{candidate.tile_m} * candidate.cluster_m);
  switch (problem.group_layout) {
    case GroupLayout::kNone:
    case GroupLayout::kIndex:
      return down * operands.partial_sums * across;
    case GroupLayout::kCounts:
      return down * (problem.groups * across);
    default:  // Each group may end in a partial tile.
      return Min(down + (problem.groups - 1), m) * across;
  }
}

void AddArguments(const Problem& problem, const Candidate& candidate, const Operands& operands,
                  RecipeBuilder& builder) {
  for (const View* view : {&operands.a, &operands.b, &operands.c, &operands.d, &operands.a_scales,
                           &operands.b_scales, &operands.square_sums}) {
    builder.AddPointer(view->address);
    builder.AddScalar64(view->batch_stride);
    builder.AddScalar64(view->row_stride);
    builder.AddScalar64(view->column_stride);
  }
  builder.AddPointer(operands.groups);
  builder.AddScalar32(operands.m());
  builder.AddScalar32(problem.groups);
  builder.AddScalar32(operands.partial_sums);

  // An index says nothing of where groups end, so a band is kept to a group's usual height.
  const Value rows =
      problem.group_layout == GroupLayout::kIndex ? operands.m() / problem.groups : operands.m();
  builder.AddScalar32(BandHeight(problem, candidate, rows));
  builder.AddScalar32(builder.ConstantWeights());
  builder.AddScalar32(problem.zero_padding ? 1 : 0);
}

}  // namespace kiln::kernels
