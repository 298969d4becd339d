// How the operands of one tile are cut into TMA's boxes. recipe.cc mirrors this.
#pragma once

#include "kernels/device/pipeline/stage_reader.cuh"

namespace kiln::gemm::sm90 {

using namespace kiln::sm90;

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
// for all. A share starts where the swizzle does, so shares overlap if the rows do not divide
// evenly.
template <class C, class Operand, int kRows, int kSharers>
struct Boxes {
  static constexpr int kSmemRows = Operand::kKMajor ? kRows : Operand::kSmemRows;
  static constexpr int kBoxRows = CeilDiv(kSmemRows, kSharers* kSwizzleRows) * kSwizzleRows;

  // Returns which row of the operand lies `offset` rows into the tile that starts at `first`.
  KILN_DEVICE static int RowOf(int first, int offset) { return first + offset; }

  KILN_DEVICE void Load(Operand& to, int k_block, Barrier& landed) const {
#pragma unroll
    for (int panel = 0; panel < Operand::kPanels; ++panel) {
      tma::Load<(kSharers > 1)>(SharedAddress(to.panels[panel]) + FirstSmemRow() * kSmemRowBytes,
                                map, BoxOf(panel, k_block), landed, streamed,
                                ClusterRoles<C>::MulticastMask());
    }
  }

  KILN_DEVICE static constexpr int Bytes() {
    return kSharers * Operand::kPanels * kBoxRows * kSmemRowBytes;
  }

  KILN_DEVICE void Prefetch(int k_block) const {
#pragma unroll
    for (int panel = 0; panel < Operand::kPanels; ++panel) {
      tma::Prefetch(map, BoxOf(panel, k_block));
    }
  }

  KILN_DEVICE static int FirstSmemRow() {
    return kSharers > 1 ? Min(ClusterRoles<C>::Peer() * kBoxRows, kSmemRows - kBoxRows) : 0;
  }

  KILN_DEVICE tma::Box BoxOf(int panel, int k_block) const {
    const int k = k_block * C::kTileK;
    return {(Operand::kKMajor ? k : row) + panel * Operand::kPanelWidth,
            (Operand::kKMajor ? row : k) + FirstSmemRow(), batch};
  }

  const TensorMap& map;
  int row, batch;
  bool streamed;
};

// Copies A in two boxes of half a tile, for tiles that overhang M and cannot shift. The second box
// moves up to end at the edge, or is left out. Stale rows reach only results that are never stored.
template <class C>
struct HalfBoxes {
  static_assert(C::kAKMajor && ClusterRoles<C>::kPeers == 1);
  static constexpr int kBoxRows = C::kTileM / 2;

  KILN_DEVICE void Load(typename Stage<C>::A& to, int k_block, Barrier& landed) const {
    const auto load_from = [&](int first) {
      tma::Load(SharedAddress(&to) + first * kSmemRowBytes, map,
                {k_block * C::kTileK, row + first, batch}, landed);
    };
    load_from(0);
    if (rows > kBoxRows) load_from(CeilDiv(rows, kSwizzleRows) * kSwizzleRows - kBoxRows);
  }

  KILN_DEVICE int Bytes() const { return CeilDiv(rows, kBoxRows) * kBoxRows * kSmemRowBytes; }

  const TensorMap& map;
  int row, rows, batch;
};

// Some main loops fill A themselves.
struct NoBoxes {
  KILN_DEVICE void Load(auto& /*to*/, int /*k_block*/, Barrier& /*landed*/) const {}
  KILN_DEVICE int Bytes() const { return 0; }
};

template <class C>
using BoxesOfB = Boxes<C, typename Stage<C>::B, C::kTileN, C::kClusterM>;

template <class C>
KILN_DEVICE auto BoxesOfA(const TensorMap& map, const Tile& tile) {
  if constexpr (!C::kLoadsA) {
    return NoBoxes{};
  } else if constexpr (C::kAInHalves) {
    return HalfBoxes<C>{map, tile.row, tile.rows, tile.a_batch};
  } else {
    return Boxes<C, typename Stage<C>::A, C::kTileM, C::kClusterN>{map, tile.row, tile.a_batch,
                                                                   false};
  }
}

}  // namespace kiln::gemm::sm90
