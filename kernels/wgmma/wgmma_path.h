#pragma once

#include "kernels/path.h"

namespace kiln::kernels::wgmma {

// The parts of WgmmaPath().
std::vector<Candidate> Candidates(const Problem& problem);
KernelSource Source(const Problem& problem, const Candidate& candidate);
v1::Recipe Recipe(const Problem& problem, const Candidate& candidate);
std::span<const char* const> FeatureNames();
std::vector<double> Features(const Problem& problem, const Candidate& candidate, int64_t m);

// The tile as wgmma sees it; see Geometry in pipeline.cuh.
inline int LeftRows(const Candidate& c) { return c.swap ? c.tile_n : c.tile_m; }
inline int RightRows(const Candidate& c) { return c.swap ? c.tile_m : c.tile_n; }
inline int Strips(const Candidate& c) { return LeftRows(c) / (64 * c.warpgroups); }

// What setmaxnreg gives a consumer thread, or 0 if the registers of the launch are enough.
int ConsumerRegisters(const Problem& problem, const Candidate& candidate);
int BlockThreads(const Problem& problem, const Candidate& candidate);

// How many clusters of `size` blocks run at once with a multiprocessor for each block.
int64_t ResidentClusters(const Problem& problem, int size);

}  // namespace kiln::kernels::wgmma
