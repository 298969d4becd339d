// The main loop for a pair's one row of BF16, which spares it a launch of the quantiser.
#pragma once

#include "kernels/families/gemm/sm90/fp8_loop.cuh"
#include "kernels/families/linear/quantise.cuh"

namespace kiln::moe {

using linear::Chunk;

// The producers load only weights, and the consumers own A and its scales in every stage. They fill
// these for a whole trip round the ring, and then multiply it. Memory stays busy meanwhile, because
// the ring holds microseconds of weights.
template <class C>
class QuantisingLoop {
 public:
  using Sums = typename gemm::sm90::Fp8Loop<C>::Sums;

  KILN_DEVICE static void Run(const gemm::Arguments& args, sm90::WorkTile tile,
                              sm90::StageReader<C>& stages, Sums& sums) {
    static_assert(!C::kSplitsK);
    int k_block = 0;
#pragma unroll 1
    for (int left = tile.k_blocks; left > 0; left -= C::kStages, k_block += C::kStages) {
      tile.k_blocks = Min(left, C::kStages);
      AwaitOtherConsumers();  // None of them still multiplies the last trip.
      FillStages(args.a, tile, k_block, stages);
      tma::PublishSharedWrites();
      AwaitOtherConsumers();  // Each of them has written its share.
      gemm::sm90::Fp8Loop<C>::Run(args, tile, stages, sums);
    }
  }

 private:
  static constexpr int kWarps = sm90::Shared<C>::kConsumerWarps;

  KILN_DEVICE static void AwaitOtherConsumers() {
    asm volatile("bar.sync 1, %0;" ::"n"(32 * kWarps) : "memory");
  }

  // Lanes past the last block repeat it, and so store the same bits again.
  KILN_DEVICE static void FillStages(const gemm::View& x, const sm90::WorkTile& tile,
                                     int first_k_block, sm90::StageReader<C>& stages) {
    constexpr int kPerRound = kWarps * Chunk::kBlocksPerWarp;
    constexpr int kRounds = 4;  // So many loads hide their latency.
    const int count = tile.rows * tile.k_blocks;
#pragma unroll 1
    for (int first = Warp() * Chunk::kBlocksPerWarp; first < count; first += kRounds * kPerRound) {
      Chunk chunks[kRounds];
      int rows[kRounds], blocks[kRounds];
#pragma unroll
      for (int i = 0; i < kRounds; ++i) {
        if (first + i * kPerRound >= count) break;
        const u32 index = Min(first + i * kPerRound + Lane() / Chunk::kLanes, count - 1);
        rows[i] = index / tile.k_blocks;
        blocks[i] = index % tile.k_blocks;
        chunks[i].Load(x, (tile.row + rows[i]) / C::kRowsPerInput, first_k_block + blocks[i]);
      }
#pragma unroll
      for (int i = 0; i < kRounds; ++i) {
        if (first + i * kPerRound >= count) break;
        chunks[i].template Quantise<C>();
        const u32 stage = u32(stages.next() + blocks[i]) % C::kStages;
        char* a = stages.shared.stages[stage].a.panels[0];
        const u32 offset = SwizzledOffset(rows[i], Lane() % Chunk::kLanes);
        *reinterpret_cast<uint4*>(a + offset) = chunks[i].fp8;
        if (Lane() % Chunk::kLanes == 0) stages.shared.extras[stage].a[rows[i]] = chunks[i].scale;
      }
    }
  }
};

}  // namespace kiln::moe
