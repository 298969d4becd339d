// The pipeline for any GPU from sm_80 on: a persistent block whose warps all have the same role.
// They copy operands with cp.async, several stages ahead, and each multiplies its own part of the
// tile with mma.sync. It takes the same four policies as sm90.cuh.
//
// One __syncthreads a k-block is the only barrier. Under PDL the block waits for its predecessor
// before anything else, and lets its successor start at once.
#pragma once

#include "kernels/device/pipeline/operand_tile.cuh"
#include "kernels/device/pipeline/tile.cuh"
#include "kernels/device/ptx/cp_async.cuh"

namespace kiln::sm80 {

template <class C>
struct Parameters {
  typename C::Arguments args;
};

// SharedBytes in kernels/families/gemm/sm80/path.cc mirrors this.
template <class C>
struct Shared {
  Stage<C> stages[C::kStages];
  typename C::Loader::Extras extras;
};

template <class C>
using WarpSums = Accumulators<C::kTileM / C::kWarpsM / 16, C::kTileN / C::kWarpsN>;

template <class C>
KILN_DEVICE void SumOverK(const Parameters<C>& parameters, const Tile& tile, int row, int column,
                          typename C::MainLoop::Sums& sums) {
  auto& shared = SharedMemory<Shared<C>, C::kSharedBytes>();
  typename C::Loader loader(parameters.args, tile);
  constexpr int kAhead = C::kStages - 1;
  int filling = 0;
#pragma unroll 1
  for (int i = -kAhead; i < tile.k_blocks; ++i) {
    // After this, k-block i has landed, and no warp still reads i - 1, whose stage fills next.
    cp_async::Wait<kAhead - 1>();
    __syncthreads();
    if (i + kAhead < tile.k_blocks) loader.Load(shared, filling, tile.first_k_block + i + kAhead);
    cp_async::Commit();
    filling = filling == kAhead ? 0 : filling + 1;
    if (i >= 0) C::MainLoop::Multiply(shared, filling, row, column, sums);
  }
}

template <class C>
KILN_DEVICE void Run(const Parameters<C>& parameters) {
  const int row = Warp() / C::kWarpsN * (C::kTileM / C::kWarpsM);
  const int column = Warp() % C::kWarpsN * (C::kTileN / C::kWarpsN);
  WaitForPredecessor();
  LetSuccessorStart();
  C::Epilogue::BeforeFirstTile(parameters.args, Warp(), C::kThreads / 32);
  typename C::Scheduler scheduler(parameters.args, blockIdx.x, gridDim.x, {});
  for (Tile tile; scheduler.Next(tile);) {
    const typename C::Epilogue epilogue(parameters, tile, nullptr);
    typename C::MainLoop::Sums sums = {};
    epilogue.Start(sums, row, column);
    SumOverK(parameters, tile, row, column, sums);
    epilogue.Store(sums, row, column);
  }
  C::Epilogue::AfterLastTile();
}

}  // namespace kiln::sm80
