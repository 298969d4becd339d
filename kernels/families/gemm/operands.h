#pragma once

#include "kernels/core/problem.h"
#include "kernels/core/tensor.h"

namespace kiln::kernels {

// The caller's tensors in the terms that every kernel shares. A family leaves unset what it lacks.
struct Operands {
  View a, b, c, d, a_scales, b_scales, square_sums;
  Value groups;
  Value partial_sums = 1;

  Value m() const { return a.rows; }
};

// Declares the operands of the problem's family, in the caller's order, with their rules.
Operands DeclareOperands(const Problem& problem, RecipeBuilder& builder);

}  // namespace kiln::kernels
