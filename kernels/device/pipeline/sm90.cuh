// The Hopper pipeline: a persistent, warp-specialised block that streams operands through a ring of
// stages in shared memory. A family supplies four policies in its Config:
//
//   Scheduler   which tiles this block computes
//   Loader      how one k-block of a tile's operands gets into a stage
//   MainLoop    how a warp multiplies stages into its sums
//   Epilogue    where the sums start, and where they go
//
// Warps have three roles. The first kWarpgroups warpgroups are consumers, which run the main loop
// and the epilogue. The last warpgroup has two issuers, which run the scheduler and issue TMA
// copies, and, if the loader wants them, two helpers, which copy what TMA cannot.
//
//   Barrier           Who arrives                                     Who waits
//   full[stage]       one lane of an issuer, with the copies' bytes;  every consumer warp
//                     all 32 lanes of a helper
//   empty[stage]      one lane of every consumer warp, of this block  the issuer and the helper
//                     and of its multicast peers                      whose turn it is
//   partials_landed   thread 0, with the bytes of all K slices        every consumer warp
//
// Under PDL, each role calls WaitForPredecessor before it touches global memory. Until then a
// producer may only prefetch, or load what cannot change any more, such as weights that the caller
// has declared constant. The successor may start once the producers have issued their last copy.
#pragma once

#include "kernels/device/pipeline/split_k.cuh"
#include "kernels/device/pipeline/stage_reader.cuh"

namespace kiln::sm90 {

template <class C>
KILN_DEVICE void Produce(const Parameters<C>& parameters, Shared<C>& shared, int warp) {
  StageWriter<C> stages(shared, warp);
  // Otherwise the first tile is known at once, and the loader waits when it has to.
  if constexpr (C::Scheduler::kNeedsPredecessor) WaitForPredecessor();
  typename C::Scheduler scheduler(parameters.args, cluster::Index(), cluster::Count(),
                                  ClusterRoles<C>::Part());
  Tile tile;
  for (bool first = true; scheduler.Next(tile); first = false) {
    C::Loader::Load(parameters, stages, tile, first);
  }
  // Any sooner, a successor on an idle SM would prefetch while this kernel still needs memory.
  // And a successor may rely on whatever the scheduler has waited for being complete.
  LetSuccessorStart();
  stages.Close();
}

template <class C>
KILN_DEVICE void Consume(const Parameters<C>& parameters, Shared<C>& shared, int warp) {
  using Epilogue = typename C::Epilogue;
  using MainLoop = typename C::MainLoop;
  StageReader<C> stages(shared, warp);
  WaitForPredecessor();
  Epilogue::BeforeFirstTile(parameters.args, warp, Shared<C>::kConsumerWarps);
  for (WorkTile tile; (tile = stages.NextTile()).k_blocks > 0;) {
    const Epilogue epilogue(parameters, tile,
                            shared.staging + warp * Epilogue::kStagingBytesPerWarp);
    typename MainLoop::Sums sums = {};
    if (ClusterRoles<C>::KSlice() == 0) epilogue.Start(sums, stages.row, 0);
    MainLoop::Run(parameters.args, tile, stages, sums);
    if constexpr (C::kSplitsK) {
      if (ClusterRoles<C>::KSlices() > 1) return ReduceAcrossCluster(sums, epilogue, shared, warp);
    }
    epilogue.Store(sums, stages.row, 0);
  }
  Epilogue::AfterLastTile();
}

template <class C>
KILN_DEVICE void Run(const Parameters<C>& parameters) {
  constexpr int kConsumerWarps = Shared<C>::kConsumerWarps;
  auto& shared = SharedMemory<Shared<C>, C::kSharedBytes>();
  const int warp = Warp();

  if (warp == 0 && ElectOne()) shared.InitBarriers();
  if (warp == kConsumerWarps && ElectOne()) {
#pragma unroll
    for (const TensorMap& map : parameters.maps) tma::PrefetchMap(map);
  }
  // Every warp waits until the barriers are ready, its multicast peers' too.
  __syncthreads();
  if constexpr (ClusterRoles<C>::kPeers > 1) cluster::Rendezvous();

  // Large tiles take registers from the producers, who keep what the SM's 64 K leave them.
  constexpr int kProducerRegisters = C::kWarpgroups == 2 ? 40 : 32;
  constexpr int kProducerWarps = StageWriter<C>::kTurns * (C::Loader::kHasHelpers ? 2 : 1);
  if (warp < kConsumerWarps) {
    if constexpr (C::kConsumerRegisters > 0) wgmma::GrowRegisters<C::kConsumerRegisters>();
    Consume(parameters, shared, warp);
  } else {
    if constexpr (C::kConsumerRegisters > 0) wgmma::ShrinkRegisters<kProducerRegisters>();
    if (warp - kConsumerWarps < kProducerWarps) Produce(parameters, shared, warp - kConsumerWarps);
    // The consumers' hand-over in ReduceAcrossCluster counts every thread of the cluster.
    if (ClusterRoles<C>::KSlices() > 1) cluster::Rendezvous();
  }
}

}  // namespace kiln::sm90
