// How the operands of one tile are cut into TMA's boxes. Mirrors Recipe in
// kernels/families/gemm/sm90/recipe.cc.
#pragma once

#include "kernels/device/pipeline/cluster_roles.cuh"
#include "kernels/device/pipeline/operand_tile.cuh"
#include "kernels/device/ptx/tma.cuh"
#include "kernels/families/gemm/scheduler.cuh"

namespace kiln::hopper {

// A box starts at a multiple of this many lines.
constexpr int kSwizzlePeriod = 8;

// TMA fills a row past an operand's edge with zeros more slowly than it loads one, and the slow
// tile falls out of step with those whose requests it would merge with. So a tile that would cross
// an edge moves back to end there. It then stores some of its neighbour's results, to the same bit.
template <class C>
KILN_DEVICE void ShiftInside(Tile& tile, int m) {
  if constexpr (C::kShiftsRows) {
    tile.rows = Min(m, C::kTileM);
    tile.row = Min(tile.row, m - tile.rows);
  }
  if constexpr (C::kShiftsColumns) tile.column = Min(tile.column, C::kN - C::kTileN);
}

// Copies `kRows` rows of one operand. `kSharers` blocks need the same rows; each fetches its share
// of the lines for all. Shares overlap if the lines do not divide evenly.
template <class C, class Operand, int kRows, int kSharers>
struct OperandLoader {
  static constexpr int kLines = Operand::kKMajor ? kRows : Operand::kLines;
  static constexpr int kBoxLines = CeilDiv(kLines, kSharers* kSwizzlePeriod) * kSwizzlePeriod;

  KILN_DEVICE void Load(Operand& to, int k_block, Barrier& landed) const {
#pragma unroll
    for (int panel = 0; panel < Operand::kPanels; ++panel) {
      tma::Load<(kSharers > 1)>(SharedAddress(to.panels[panel]) + FirstLine() * kLineBytes, map,
                                BoxOf(panel, k_block), landed, streamed, Roles<C>::TeamMask());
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

  KILN_DEVICE static int FirstLine() {
    return kSharers > 1 ? Min(Roles<C>::Member() * kBoxLines, kLines - kBoxLines) : 0;
  }

  KILN_DEVICE tma::Box BoxOf(int panel, int k_block) const {
    const int k = k_block * C::kTileK;
    return {(Operand::kKMajor ? k : row) + panel * Operand::kLineElements,
            (Operand::kKMajor ? row : k) + FirstLine(), batch};
  }

  const TensorMap& map;
  int row, batch;
  bool streamed;
};

// Copies A in two boxes of half a tile, for tiles that overhang M and cannot shift. The second box
// moves up to end at the edge, or is left out. Stale rows reach only results that are never stored.
template <class C>
struct HalvesLoader {
  static_assert(C::kAKMajor && Roles<C>::kTeamSize == 1 && C::kGroups == Groups::kNone);
  static constexpr int kBoxRows = C::kTileM / 2;

  KILN_DEVICE void Load(typename Stage<C>::A& to, int k_block, Barrier& landed) const {
    const auto load_from = [&](int line) {
      tma::Load(SharedAddress(&to) + line * kLineBytes, map, {k_block * C::kTileK, row + line, 0},
                landed);
    };
    load_from(0);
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
