#pragma once

#include "kernels/families/gemm/operands.h"
#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels {

// How many units the scheduler walks down before it moves right, in a group of `rows`.
Value BandHeight(const Problem& problem, const Candidate& candidate, Value rows);

// How many units of work the device's scheduler can find, at most.
Value CountUnits(const Problem& problem, const Candidate& candidate, const Operands& operands);

// Appends the fields of the device's Arguments.
void AddArguments(const Problem& problem, const Candidate& candidate, const Operands& operands,
                  RecipeBuilder& builder);

}  // namespace kiln::kernels
