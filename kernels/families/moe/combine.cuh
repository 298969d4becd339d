// Adds up each token's results with the router's weights, in the order of its choices. Under PDL
// the successor may start at once.
#pragma once

#include "kernels/families/moe/routing.cuh"

namespace kiln::moe::combine {

// AddCombine in family.cc mirrors this.
template <class C>
struct Parameters {
  Routing routing;
  gemm::View results, out;
  const int* row_of_pair;  // Only sorted pairs have this. Others have the row of their number.
  const float* weights;
  int tokens;
};

// A thread takes 16 bytes of a token at a time.
template <class C>
KILN_DEVICE void CombineChunk(const Parameters<C>& parameters, int token, int chunk) {
  int rows[C::kTopK];
  float weights[C::kTopK];
#pragma unroll
  for (int i = 0; i < C::kTopK; ++i) {
    const int pair = token * C::kTopK + i;
    if constexpr (C::kSorted) {
      rows[i] = parameters.row_of_pair[pair];
    } else {
      rows[i] = parameters.routing.template ExpertOf<C>(pair) < 0 ? -1 : pair;
    }
    weights[i] = parameters.weights[pair];
  }
  uint4 results[C::kTopK] = {};
#pragma unroll
  for (int i = 0; i < C::kTopK; ++i) {
    const auto* row = reinterpret_cast<const uint4*>(parameters.results.Row(0, rows[i]));
    if (rows[i] >= 0) results[i] = row[chunk];
  }
  float sums[8] = {};
#pragma unroll
  for (int i = 0; i < C::kTopK; ++i) {
    const linear::Bf16Pairs<4> values = {{results[i].x, results[i].y, results[i].z, results[i].w}};
    // An absent pair's weight may be anything, even NaN.
    const float weight = rows[i] < 0 ? 0 : weights[i];
#pragma unroll
    for (int j = 0; j < 8; ++j) sums[j] = __fmaf_rn(values[j], weight, sums[j]);
  }
  reinterpret_cast<uint4*>(parameters.out.Row(0, token))[chunk] = {
      PackBf16(sums[0], sums[1]), PackBf16(sums[2], sums[3]), PackBf16(sums[4], sums[5]),
      PackBf16(sums[6], sums[7])};
}

template <class C>
KILN_DEVICE void Run(const Parameters<C>& parameters) {
  constexpr u64 kChunks = C::kHidden / 8;
  LetSuccessorStart();
  WaitForPredecessor();
#pragma unroll 1
  for (u64 index = blockIdx.x * blockDim.x + threadIdx.x; index < parameters.tokens * kChunks;
       index += gridDim.x * blockDim.x) {
    CombineChunk(parameters, index / kChunks, index % kChunks);
  }
}

}  // namespace kiln::moe::combine
