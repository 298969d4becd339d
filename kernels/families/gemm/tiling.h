#pragma once

#include <numeric>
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
  // Only whether K is split is compiled in, and not how far.
  std::string CubinName() const;
  // Returns a KernelSource's effort.
  int Effort() const { return tile_m * tile_n / 128; }
  // So many neighbouring columns of a tile share an FP8 scale, wherever the tile starts.
  int ScaleSpan() const { return std::gcd(b_run > 0 ? b_run : tile_n, kScaleBlock); }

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
  bool loads_a = true;        // Otherwise the main loop fills the stages with A.
  int b_run = 0;              // If set, the tile's rows of B are neighbours only in such runs.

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
