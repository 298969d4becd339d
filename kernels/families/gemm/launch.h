#pragma once

#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels::gemm {

// Returns how many cluster tiles the scheduler walks down before it moves right, among `rows`.
Value RasterHeight(const Matmul& matmul, const Tiling& tiling, Value rows);

// Returns how many cluster tiles the device's scheduler can find, at most.
Value CountClusterTiles(const Matmul& matmul, const Tiling& tiling, const Matrices& matrices);

// Appends the fields of the device's Arguments.
void AddArguments(const Matmul& matmul, const Tiling& tiling, const Matrices& matrices,
                  RecipeBuilder& builder);

// Appends one View of arguments.cuh.
void AddView(const View& view, RecipeBuilder& builder);

}  // namespace kiln::kernels::gemm
