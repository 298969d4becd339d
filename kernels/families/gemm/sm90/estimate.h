#pragma once

#include "kernels/families/gemm/tiling.h"
#include "kernels/families/gemm/work.h"

namespace kiln::kernels::gemm::sm90 {

// This says how a launch of the Hopper kernel unfolds. Times are in nominal microseconds, from
// constants that were tuned on an H100's training shapes; a cost model's coefficients correct them
// for the card at hand.
struct Estimate {
  Estimate(const Matmul& matmul, const Tiling& tiling, const Work& work);

  // A successor like this launch finds room on idle SMs, and starts before this one ends.
  bool LeavesRoom() const { return crowding <= 0.5; }

  int split;          // So many blocks divide a tile's K.
  int cluster;        // A cluster has so many blocks.
  double usable_sms;  // So many SMs can hold such clusters.
  double blocks;      // The launch starts so many.
  double occupancy;   // This share of the SMs is in use.
  double crowding;    // This share of the usable ones is.
  double waves;       // The busiest block has so many tiles.
  double steps;       // It has so many k-blocks in all.

  double stage_rows;   // One k-block loads so many smem rows.
  double prefetch;     // This much of memory's time passes before the predecessor ends.
  bool keeps_weights;  // L2 is not told to evict them first.

  // Each resource would take this long, if nothing else held it up.
  double tensor_cores;  // This is spread evenly over the GPU.
  double warpgroup;     // This is one of the busiest block.
  double memory;
  double gpc;          // The 16 or so SMs of a GPC share one link from L2.
  double gpc_weights;  // That link takes this long for B alone.

  double main_loop;  // This counts every limit.
};

}  // namespace kiln::kernels::gemm::sm90
