#pragma once

#include <string>

#include "kernels/families/gemm/matmul.h"

namespace kiln::kernels::gemm {

// A tiling is one way to cut up a product. The device code reads the same fields from its Config.
struct Tiling {
  bool OnSm90() const { return warpgroups > 0; }
  int Threads() const { return OnSm90() ? 128 * (warpgroups + 1) : 32 * warps_m * warps_n; }
  // Returns a name such as "128x256x128".
  std::string TileName() const;
  // Returns the tile, and whatever else tells it from its problem's other tilings.
  std::string Name() const;

  int tile_m = 0;
  int tile_n = 0;
  int tile_k = 0;
  int stages = 0;
  int shared_bytes = 0;
  int blocks_per_sm = 1;

  // Only the sm90 path sets these.
  int warpgroups = 0;         // These are the consumers.
  int mma_n = 0;              // One instruction is this wide.
  bool swap = false;          // The weights are wgmma's left operand.
  bool two_products = false;  // FP8 promotes one k-block's product while it forms the next.
  int cluster_m = 1;          // So many blocks share B by multicast.
  int cluster_n = 1;          // So many blocks share A.
  int store_passes = 0;       // D goes through shared memory in so many; with 0, from registers.
  int max_split = 1;          // Up to so many blocks divide a tile's K.

  // Only the sm80 path sets these.
  int warps_m = 0;
  int warps_n = 0;
};

// These return the shared memory that one k-block takes: for the operands, and for their scales.
int OperandBytes(const Matmul& matmul, const Tiling& tiling);
int ScaleBytes(const Tiling& tiling);

// Returns whether the operands' layout and the groups allow the tile.
bool TileSuits(const Matmul& matmul, const Tiling& tiling);

}  // namespace kiln::kernels::gemm
