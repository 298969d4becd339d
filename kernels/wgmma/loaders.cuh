// How the operands of one tile are cut into TMA's boxes. Mirrors Recipe in kernels/wgmma/recipe.cc.
#pragma once

#include "kernels/device/operand_tile.cuh"
#include "kernels/device/scheduler.cuh"
#include "kernels/device/tma.cuh"

namespace kiln::hopper {

// Copies `kRows` rows of one operand. `kSharers` blocks need the same rows; each fetches its share
// of the lines for all.
template <class C, class Operand, int kRows, int kSharers>
struct OperandLoader {
  static constexpr int kBoxLines = (Operand::kKMajor ? kRows : Operand::kLines) / kSharers;

  KILN_DEVICE void Load(Operand& to, int k_block, Barrier& landed) const {
#pragma unroll
    for (int panel = 0; panel < Operand::kPanels; ++panel) {
      tma::Load<kSharers>(SharedAddress(to.panels[panel]) + FirstLine() * kLineBytes, map,
                          BoxOf(panel, k_block), landed, read_once);
    }
  }

  KILN_DEVICE static constexpr int Bytes() {
    return kSharers * Operand::kPanels * kBoxLines * kLineBytes;
  }

  KILN_DEVICE void Prefetch(int k_block) const {
#pragma unroll
    for (int panel = 0; panel < Operand::kPanels; ++panel) {
      tma::Prefetch(map, BoxOf(panel, k_block));
    }
  }

  KILN_DEVICE static int FirstLine() { return kSharers > 1 ? cluster::Rank() * kBoxLines : 0; }

  KILN_DEVICE tma::Box BoxOf(int panel, int k_block) const {
    const int k = k_block * C::kTileK;
    return {(Operand::kKMajor ? k : row) + panel * Operand::kLineElements,
            (Operand::kKMajor ? row : k) + FirstLine(), batch};
  }

  const TensorMap& map;
  int row, batch;
  bool read_once;
};

// Copies A in two boxes of half a tile. TMA fills a row past the edge with zeros more slowly than
// it loads one, so the second box moves up to end at the edge, and an empty box is left out. Stale
// rows reach only results that are never stored.
template <class C>
struct HalvesLoader {
  static_assert(C::kAKMajor && C::kClusterN == 1 && C::kGroups == Groups::kNone);
  static constexpr int kBoxRows = C::kTileM / 2;

  KILN_DEVICE void Load(typename Stage<C>::A& to, int k_block, Barrier& landed) const {
    const auto load_from = [&](int line) {
      tma::Load<1>(SharedAddress(&to) + line * kLineBytes, map,
                   {k_block * C::kTileK, row + line, 0}, landed, /*read_once=*/false);
    };
    constexpr int kSwizzlePeriod = 8;
    if (rows > 0) load_from(0);
    if (rows > kBoxRows) load_from(CeilDiv(rows, kSwizzlePeriod) * kSwizzlePeriod - kBoxRows);
  }

  KILN_DEVICE int Bytes() const { return CeilDiv(rows, kBoxRows) * kBoxRows * kLineBytes; }

  const TensorMap& map;
  int row, rows;
};

template <class C>
KILN_DEVICE auto LoaderOfA(const TensorMap& map, const Tile& tile) {
  if constexpr (C::kAInHalves) {
    return HalvesLoader<C>{map, tile.row, tile.rows};
  } else {
    return OperandLoader<C, typename Stage<C>::A, C::kTileM, C::kClusterN>{map, tile.row,
                                                                           tile.a_batch, false};
  }
}

}  // namespace kiln::hopper
