// Hands a persistent block its output tiles.
#pragma once

#include "kernels/families/gemm/arguments.cuh"

namespace kiln {

struct Tile {
  int row, column;
  int rows;  // That exist and belong to the group; may be none, under multicast.
  int a_batch, b_batch, d_batch;
  int first_k_block, k_blocks;
  // The tiles that read this part of B are expected to run together, so L2 need not keep it.
  bool streams_weights;
};

// Contiguous groups start at multiples of this.
constexpr int kGroupAlignment = 128;

KILN_DEVICE int InclusiveSum(int value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int below = __shfl_up_sync(kAllLanes, value, distance);
    if (Lane() >= distance) value += below;
  }
  return value;
}

// Clusters take *units* in turn. A unit is one tile, or a few that share an operand by multicast,
// and a cluster may split their K. A whole warp calls Next together, and for grouped problems only
// after WaitForPredecessor.
template <class C>
class Scheduler {
 public:
  // A block's part of each unit: which of its tiles, and which slice of K.
  struct Part {
    u32 tile = 0, slice = 0, slices = 1;
  };

  KILN_DEVICE Scheduler(const Arguments& args, int cluster, int clusters, Part part = {})
      : args_(args), unit_(cluster - clusters), clusters_(clusters), part_(part) {}

  KILN_DEVICE bool Next(Tile& tile) {
    tile = {.k_blocks = kKBlocks};
    if constexpr (C::kGroups == Groups::kNone) {
      return NextDense(tile);
    } else if constexpr (C::kGroups == Groups::kIndex) {
      return NextIndexed(tile);
    } else {
      return NextListed(tile);
    }
  }

 private:
  static constexpr int kKBlocks = CeilDiv(C::kK, C::kTileK);
  static constexpr int kUnitM = C::kTileM * C::kClusterM;
  static constexpr int kUnitN = C::kTileN * C::kClusterN;
  static constexpr int kUnitsAcross = CeilDiv(C::kN, kUnitN);

  KILN_DEVICE static int UnitsIn(int rows) { return CeilDiv(rows, kUnitM) * kUnitsAcross; }

  // Walks down a band of rows before moving right, so that the tiles in flight form a compact
  // rectangle whose operands stay in L2.
  KILN_DEVICE void Place(u32 unit, int first_row, int rows, Tile& tile) const {
    const u32 band_units = args_.band * kUnitsAcross;
    const int top = unit / band_units * args_.band;
    const u32 within = unit % band_units;
    const u32 height = Min(args_.band, CeilDiv(rows, kUnitM) - top);
    const int row =
        (top + within % height) * kUnitM + (C::kClusterM > 1 ? part_.tile * C::kTileM : 0);
    tile.row = first_row + row;
    tile.rows = Clamp(rows - row, 0, C::kTileM);
    tile.column = within / height * kUnitN + (C::kClusterN > 1 ? part_.tile * C::kTileN : 0);
  }

  KILN_DEVICE static void SliceK(u32 slice, u32 slices, Tile& tile) {
    const u32 first = slice * tile.k_blocks / slices;
    tile.first_k_block += first;
    tile.k_blocks = (slice + 1) * tile.k_blocks / slices - first;
  }

  KILN_DEVICE bool NextDense(Tile& tile) {
    u32 unit = unit_ += clusters_;
    const u32 units = UnitsIn(args_.m);
    if constexpr (C::kInput == Input::kTf32) {
      tile.d_batch = unit / units;
      if (tile.d_batch >= args_.partial_sums) return false;
      unit %= units;
      SliceK(tile.d_batch, args_.partial_sums, tile);
    } else if (unit >= units) {
      return false;
    }
    if constexpr (C::kSplitsK) SliceK(part_.slice, part_.slices, tile);
    Place(unit, 0, args_.m, tile);
    // Neighbours in a tall band may fall into different waves. For TF32, `units` does not count
    // the waves, since each partial sum has as many again.
    tile.streams_weights = args_.band <= 2 || (C::kInput != Input::kTf32 && units <= clusters_);
    return true;
  }

  // Each row names its group, and padding only ever ends a tile.
  KILN_DEVICE bool NextIndexed(Tile& tile) {
    static_assert(kGroupAlignment % kUnitM == 0, "a tile must not span two groups");
    while ((unit_ += clusters_) < UnitsIn(args_.m)) {
      Place(unit_, 0, args_.m, tile);
      const int* group_of_row = static_cast<const int*>(args_.groups) + tile.row;
      tile.b_batch = group_of_row[0];
      int rows = 0;
#pragma unroll
      for (int first = 0; first < C::kTileM; first += 32) {
        const int row = first + Lane();
        const u32 valid = __ballot_sync(kAllLanes, row < tile.rows && group_of_row[row] >= 0);
        if (valid != 0) rows = first + 32 - __clz(valid);
      }
      tile.rows = rows;
      tile.streams_weights = args_.band == 1;  // Groups may straddle taller bands.
      if (tile.b_batch >= 0 && tile.b_batch < args_.group_count) return true;
    }
    return false;
  }

  // Each group has one entry. The lanes hold a window of 32 groups, which only moves forward.
  KILN_DEVICE bool NextListed(Tile& tile) {
    unit_ += clusters_;
    u32 later;
    while ((later = __ballot_sync(kAllLanes, unit_ < end_unit_)) == 0) {
      if (window_ + 32 >= args_.group_count) return false;
      AdvanceWindow();
    }
    const int owner = __ffs(later) - 1;
    const int rows = __shfl_sync(kAllLanes, rows_, owner);
    const int first_unit = __shfl_sync(kAllLanes, end_unit_, owner) - UnitsIn(rows);
    Place(unit_ - first_unit, __shfl_sync(kAllLanes, first_row_, owner), rows, tile);
    tile.b_batch = window_ + owner;
    tile.streams_weights = rows <= kUnitM && few_rows_;
    if constexpr (C::kGroups == Groups::kCounts) tile.a_batch = tile.d_batch = tile.b_batch;
    return true;
  }

  // Entries are clamped to the rows that exist, so that bad ones cannot reach other memory.
  KILN_DEVICE void AdvanceWindow() {
    window_ += 32;
    const int group = window_ + Lane();
    const bool exists = group < args_.group_count;
    if constexpr (C::kGroups == Groups::kSizes) {
      const i64 size = exists ? static_cast<const i64*>(args_.groups)[group] : 0;
      const int rows = size < 0 ? 0 : size > args_.m ? args_.m : static_cast<int>(size);
      const int before = __shfl_sync(kAllLanes, first_row_ + rows_, 31);
      first_row_ = Clamp(before + InclusiveSum(rows) - rows, 0, args_.m);
      rows_ = Min(rows, args_.m - first_row_);
    } else {
      const int* entries = static_cast<const int*>(args_.groups);
      if constexpr (C::kGroups != Groups::kCounts) {
        constexpr int kAlignment = C::kGroups == Groups::kPrefixSum ? kGroupAlignment : 1;
        const int before = exists && group > 0 ? Clamp(entries[group - 1], 0, args_.m) : 0;
        first_row_ = CeilDiv(before, kAlignment) * kAlignment;
      }
      rows_ = exists ? Max(Clamp(entries[group], 0, args_.m) - first_row_, 0) : 0;
    }
    end_unit_ = __shfl_sync(kAllLanes, end_unit_, 31) + InclusiveSum(UnitsIn(rows_));
    few_rows_ = HasFewRows();
  }

  // Whether A and D take little of L2, if all groups are like the window's. Beside more of them,
  // streaming the weights measures slower than keeping them, by 13% at 50 MB.
  KILN_DEVICE bool HasFewRows() const {
    constexpr int kFewBytes = 16 << 20;
    constexpr int kFewRows = kFewBytes / (i64{128} * Max(kKBlocks, 1) + i64{2} * C::kN);
    const i64 rows = __shfl_sync(kAllLanes, InclusiveSum(Min(rows_, kFewRows + 1)), 31);
    return rows * args_.group_count <= kFewRows * Min(args_.group_count - window_, 32);
  }

  const Arguments& args_;
  int unit_;
  const int clusters_;
  const Part part_;
  int window_ = -32;
  int first_row_ = 0, rows_ = 0, end_unit_ = 0;  // Of this lane's group.
  bool few_rows_ = false;
};

}  // namespace kiln
