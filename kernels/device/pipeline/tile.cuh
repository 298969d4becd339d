// What a pipeline passes between its policies: a tile of the output, and a warp's sums for it.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln {

struct Tile {
  int row, column;
  int rows;  // Counts only those that exist. Under multicast, a block may get none.
  int a_batch, b_batch, d_batch;
  int first_k_block, k_blocks;
  // The tiles that read this part of B are expected to run together, so L2 need not keep it.
  bool streams_weights;
};

// A cluster works on one *cluster tile* at a time, and this is one block's part of it.
struct BlockPart {
  u32 tile = 0;  // Blocks that share an operand by multicast take neighbouring tiles.
  u32 k_slice = 0, k_slices = 1;
};

// A warp's share of a tile is made of strips of 16 rows, and each strip of 16 x 8 *fragments*.
// wgmma and mma.sync both give lane L these four values of a fragment:
//
//                      column 2 (L % 4)    the next column
//     row L / 4               x                  y
//     row L / 4 + 8           z                  w
//
// Where A and B are swapped, these rows are columns of the output.
template <int kStrips_, int kColumns>
struct Accumulators {
  static constexpr int kStrips = kStrips_;
  static constexpr int kStripRows = 16;
  static constexpr int kFragments = kColumns / 8;

  KILN_DEVICE float4 Fragment(int strip, int fragment) const {
    const float* first = &values[strip][4 * fragment];
    return {first[0], first[1], first[2], first[3]};
  }

  float values[kStrips][4 * kFragments];
};

}  // namespace kiln
