#pragma once

#include <cstdint>
#include <string>

#include "kernels/core/problem.h"

namespace kiln::kernels {

enum class Path { kWgmma, kMma };

// One way to tile a problem. The device code reads the same fields from its Config.
struct Candidate {
  Path path = Path::kWgmma;
  int tile_m = 0;
  int tile_n = 0;
  int tile_k = 0;
  int stages = 0;
  int shared_bytes = 0;
  int blocks_per_sm = 1;

  // Path::kWgmma.
  int warpgroups = 0;
  int mma_n = 0;              // Width of one instruction.
  bool swap = false;          // The weights are wgmma's left operand.
  bool two_products = false;  // FP8: adds one k-block's product while it forms the next.
  int cluster_m = 1;          // Blocks that share B by multicast.
  int cluster_n = 1;          // Blocks that share A.
  int store_passes = 0;       // Through shared memory and TMA; 0 stores from registers.
  int max_split = 1;          // Blocks that may divide one tile's K. Not compiled in.

  // Path::kMma.
  int warps_m = 0;
  int warps_n = 0;

  // Such as "128x256x128".
  std::string TileName() const;
  // The tile and whatever else tells it from its problem's other candidates.
  std::string Name() const;
};

constexpr int64_t CeilDiv(int64_t x, int64_t y) { return (x + y - 1) / y; }

// Contiguous groups start at multiples of this many rows.
inline constexpr int kGroupAlignment = 128;

// A k-block is one 128-byte line of A.
int TileK(const Problem& problem);
int AElementBytes(const Problem& problem);
int BElementBytes(const Problem& problem);
int DElementBytes(const Problem& problem);

// Shared memory for one k-block: of the operands, and of their scales.
int OperandBytes(const Problem& problem, const Candidate& candidate);
int ScaleBytes(const Candidate& candidate);

// Whether the operands' layout and the groups allow the candidate's tile.
bool TileSuits(const Problem& problem, const Candidate& candidate);

}  // namespace kiln::kernels
