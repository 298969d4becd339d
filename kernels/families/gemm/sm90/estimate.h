#pragma once

#include "kernels/families/gemm/tiling.h"
#include "kernels/families/gemm/work.h"

namespace kiln::kernels::wgmma {

// How a launch of the Hopper kernel unfolds. Times are in nominal microseconds, from constants that
// were tuned on an H100's training shapes; a cost model's coefficients correct them for the card at
// hand.
struct Estimate {
  Estimate(const Problem& problem, const Candidate& candidate, const Workload& work);

  // A successor like this launch finds room on idle SMs, and starts before this one ends.
  bool LeavesRoom() const { return crowding <= 0.5; }

  int split;          // Blocks that divide a tile's K.
  int cluster;        // Blocks in one.
  double usable_sms;  // That can hold its clusters.
  double blocks;      // That the launch starts.
  double occupancy;   // The share of SMs in use.
  double crowding;    // The share of the usable ones.
  double waves;       // Tiles of the busiest block.
  double steps;       // Its k-blocks, over all of those.

  double stage_lines;  // That one k-block loads, of 128 bytes.
  double prefetch;     // Of memory's time, what passes before the predecessor ends.
  bool keeps_weights;  // In L2, rather than have it evict them first.

  // What each resource would take, if nothing else held it up.
  double tensor_cores;  // Spread evenly over the GPU.
  double warpgroup;     // Of the busiest block.
  double memory;
  double gpc;          // The link from L2 that the 16 or so SMs of a GPC share.
  double gpc_weights;  // For B alone.

  double main_loop;  // With every limit counted.
};

}  // namespace kiln::kernels::wgmma
