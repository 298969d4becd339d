// Normalises rows in two launches: y = x / sqrt(mean(x^2) + epsilon) * weights. Each block has one
// warp and one row, so there is no barrier. Under PDL both launches wait before they read anything.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln::row_norm {

// WriteRecipe in family.cc mirrors this.
struct Arguments {
  const float* x;
  const float* weights;  // May be null.
  float* y;
  float* factors;
  float epsilon;
};

namespace measure {

template <class C>
struct Parameters : Arguments {};

template <class C>
KILN_DEVICE void Run(const Parameters<C>& args) {
  WaitForPredecessor();
  const float* row = args.x + i64{blockIdx.x} * C::kN;
  float squares = 0;
  for (int i = Lane(); i < C::kN; i += 32) squares += row[i] * row[i];
  for (int distance = 16; distance > 0; distance /= 2) {
    squares += __shfl_xor_sync(kAllLanes, squares, distance);
  }
  args.factors[blockIdx.x] = rsqrtf(squares / (C::kMean ? C::kN : 1) + args.epsilon);
}

}  // namespace measure

namespace scale {

template <class C>
struct Parameters : Arguments {};

template <class C>
KILN_DEVICE void Run(const Parameters<C>& args) {
  WaitForPredecessor();
  const i64 first = i64{blockIdx.x} * C::kN;
  for (int i = Lane(); i < C::kN; i += 32) {
    const float weight = args.weights != nullptr ? args.weights[i] : 1;
    args.y[first + i] = args.x[first + i] * args.factors[blockIdx.x] * weight;
  }
}

}  // namespace scale
}  // namespace kiln::row_norm
