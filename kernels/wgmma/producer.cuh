// The warps that walk the tiles and keep the ring of stages full.
#pragma once

#include "kernels/wgmma/pipeline.cuh"

namespace kiln::hopper {

// Copies one operand of a tile. `kSharers` blocks need the same rows; each fetches its share of
// the lines for all.
template <class C, class Operand, int kSharers, bool kBatched>
struct OperandLoader {
  static constexpr int kBoxLines = Operand::kLines / kSharers;

  KILN_DEVICE void Load(Operand& to, int k_block, Barrier& landed) const {
#pragma unroll
    for (int panel = 0; panel < Operand::kPanels; ++panel) {
      tma::Load<kSharers>(SharedAddress(to.panels[panel]) + FirstLine() * kLineBytes, map,
                          BoxOf(panel, k_block), landed, read_once);
    }
  }

  KILN_DEVICE static int FirstLine() { return kSharers > 1 ? cluster::Rank() * kBoxLines : 0; }

  KILN_DEVICE tma::Box<kBatched> BoxOf(int panel, int k_block) const {
    const int k = k_block * C::kTileK;
    return {(Operand::kKMajor ? k : row) + panel * Operand::kLineElements,
            (Operand::kKMajor ? row : k) + FirstLine(), batch};
  }

  const TensorMap& map;
  int row, batch;
  bool read_once;
};

// One warp fetches operands. For FP8 a second one fetches scales, since a small tile's k-block
// takes less time than one warp needs to issue both.
template <class C>
class Producer {
 public:
  KILN_DEVICE Producer(const Parameters<C>& parameters, Shared<C>& shared)
      : parameters_(parameters), shared_(shared) {}

  KILN_DEVICE void Run(bool fetches_scales) {
    // The first tile of a dense problem is known before the predecessor ends.
    if constexpr (!kDense) WaitForPredecessor();
    Scheduler<C> scheduler(parameters_.args, cluster::Index(), cluster::Count(), cluster::Rank(),
                           cluster::Size());
    Tile tile;
    for (bool first = true; scheduler.Next(tile); first = false) {
      if (C::kInput == Input::kTf32 && tile.k_blocks == 0) {
        // More slices than k-blocks. TMA reads zeros past the end, and zero is the right sum.
        tile.first_k_block = CeilDiv(C::kK, C::kTileK);
        tile.k_blocks = 1;
      }
      if (fetches_scales) {
        FetchScales(tile);
      } else {
        FetchOperands(tile, first);
      }
    }
    const int stage = AwaitEmptyStage();
    if (fetches_scales) {
      shared_.full[stage].Arrive();
    } else if (ElectOne()) {
      shared_.tickets[stage].k_blocks = 0;
      shared_.full[stage].Arrive();
    }
  }

 private:
  using ALoader =
      OperandLoader<C, typename Stage<C>::A, C::kClusterN, C::kGroups == Groups::kCounts>;
  using BLoader = OperandLoader<C, typename Stage<C>::B, C::kClusterM, C::kGroups != Groups::kNone>;
  static constexpr bool kDense = C::kGroups == Groups::kNone;

  KILN_DEVICE int AwaitEmptyStage() {
    const int stage = cursor_.stage;
    shared_.empty[stage].Wait(cursor_.parity ^ 1);
    cursor_.Advance();
    return stage;
  }

  KILN_DEVICE void FetchOperands(const Tile& tile, bool first) {
    const bool weights_read_once = parameters_.args.band == 1 && C::kClusterM == 1;
    const ALoader a{parameters_.a(), tile.row, tile.a_batch, false};
    const BLoader b{parameters_.b(), tile.column, tile.b_batch, weights_read_once};
    const int weights_loaded = kDense && first ? RunAhead(tile, b) : 0;
#pragma unroll 1
    for (int i = 0; i < tile.k_blocks; ++i) {
      const int stage = AwaitEmptyStage();
      Barrier& full = shared_.full[stage];
      if (ElectOne()) {
        a.Load(shared_.stages[stage].a, tile.first_k_block + i, full);
        if (i >= weights_loaded) b.Load(shared_.stages[stage].b, tile.first_k_block + i, full);
        if (i == 0) {
          shared_.tickets[stage] = {tile.row, tile.column, static_cast<short>(tile.rows),
                                    static_cast<short>(tile.d_batch), tile.k_blocks};
        }
        full.ArriveExpecting(sizeof(Stage<C>));
      }
    }
  }

  // Starts on constant weights while the predecessor still runs. Returns how many stages hold
  // theirs.
  KILN_DEVICE int RunAhead(const Tile& tile, const BLoader& b) {
    const int loaded = parameters_.args.constant_weights ? Min(C::kStages, tile.k_blocks) : 0;
    if (ElectOne()) {
#pragma unroll 1
      for (int i = 0; i < loaded; ++i) {
        b.Load(shared_.stages[i].b, tile.first_k_block + i, shared_.full[i]);
      }
    }
    __syncwarp();
    WaitForPredecessor();
    return loaded;
  }

  KILN_DEVICE void FetchScales(const Tile& tile) {
    ScaleLoader<C, 32> scales(parameters_.args, tile, Lane());
    if constexpr (kDense) {
      scales.PrefetchWeightScales(tile.k_blocks);
      WaitForPredecessor();
    }
#pragma unroll 1
    for (int i = 0; i < tile.k_blocks; ++i) {
      const int stage = AwaitEmptyStage();
      scales.LoadNext(shared_.scales[stage]);
      shared_.full[stage].ArriveAfterCopies();
    }
  }

  const Parameters<C>& parameters_;
  Shared<C>& shared_;
  Cursor<C> cursor_;
};

}  // namespace kiln::hopper
