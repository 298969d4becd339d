// Sorts the pairs by expert, and writes each token as FP8 to the rows of its pairs, with no
// padding.
//
// Each block has a run of the tokens. It counts the pairs of all tokens itself, which costs less
// than a second launch would, and so knows where each expert's rows start and which of them are its
// own. Their order within a block varies from run to run, but no result depends on a row's place.
// Under PDL the successor may start at once.
#pragma once

#include "kernels/families/moe/routing.cuh"

namespace kiln::moe::dispatch {

// AddDispatch in family.cc mirrors these two.
template <class C>
struct Parameters {
  Routing routing;
  gemm::View x, values, scales;
  int* row_of_pair;  // This is -1 for a pair that has no expert here.
  int* expert_ends;
  int tokens;
};

template <class C>
struct Shared {
  int earlier[C::kExperts];  // This counts the pairs of earlier blocks, and then gives the next
                             // row.
  int later[C::kExperts];    // This counts the others.
  int warp_totals[32];
};

// Each thread does this for the expert of its number.
template <class C>
KILN_DEVICE void FindFirstRows(const Parameters<C>& parameters, Shared<C>& shared) {
  const int expert = threadIdx.x, warp = Warp();
  const int rows = expert < C::kExperts ? shared.earlier[expert] + shared.later[expert] : 0;
  int end = InclusiveSum(rows);
  if (Lane() == 31) shared.warp_totals[warp] = end;
  __syncthreads();
  end += __reduce_add_sync(kAllLanes, Lane() < warp ? shared.warp_totals[Lane()] : 0);
  if (expert >= C::kExperts) return;
  shared.earlier[expert] += end - rows;
  if (blockIdx.x == 0) parameters.expert_ends[expert] = end;
}

template <class C>
KILN_DEVICE void Run(const Parameters<C>& parameters) {
  static_assert(C::kExperts <= C::kThreads);
  auto& shared = SharedMemory<Shared<C>, C::kSharedBytes>();
  const int first_token = u64{blockIdx.x} * parameters.tokens / gridDim.x;
  const int end_token = u64{blockIdx.x + 1} * parameters.tokens / gridDim.x;
  LetSuccessorStart();
  if (threadIdx.x < C::kExperts) shared.earlier[threadIdx.x] = shared.later[threadIdx.x] = 0;
  __syncthreads();
  WaitForPredecessor();

  constexpr int kAtOnce = 8;  // So many loads hide their latency.
  const int pairs = parameters.tokens * C::kTopK;
  for (int first = threadIdx.x; first < pairs; first += kAtOnce * C::kThreads) {
    int experts[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      experts[i] = parameters.routing.template ExpertOf<C>(Min(first + i * C::kThreads, pairs - 1));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int pair = first + i * C::kThreads;
      int* counts = pair < first_token * C::kTopK ? shared.earlier : shared.later;
      if (pair < pairs && experts[i] >= 0) atomicAdd(&counts[experts[i]], 1);
    }
  }
  __syncthreads();
  FindFirstRows(parameters, shared);
  __syncthreads();

  for (int pair = first_token * C::kTopK + threadIdx.x; pair < end_token * C::kTopK;
       pair += C::kThreads) {
    const int expert = parameters.routing.template ExpertOf<C>(pair);
    parameters.row_of_pair[pair] = expert < 0 ? -1 : atomicAdd(&shared.earlier[expert], 1);
  }
  __syncthreads();

  gemm::View own = parameters.x;
  own.data = own.Row(0, first_token);
  linear::QuantiseRows<C>(own, end_token - first_token, Warp(), C::kThreads / 32,
                          [&](const linear::Chunk& chunk, int token, int block) {
                            int rows[C::kTopK];
#pragma unroll
                            for (int i = 0; i < C::kTopK; ++i) {
                              rows[i] =
                                  parameters.row_of_pair[(first_token + token) * C::kTopK + i];
                            }
#pragma unroll
                            for (const int row : rows) {
                              if (row >= 0)
                                chunk.Store(parameters.values, parameters.scales, row, block);
                            }
                          });
}

}  // namespace kiln::moe::dispatch
