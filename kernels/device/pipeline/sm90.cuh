// Every family on Hopper: a persistent block in which one warpgroup fetches tiles by TMA and the
// others multiply them with wgmma.
#pragma once

#include "kernels/device/pipeline/split_k.cuh"
#include "kernels/families/gemm/padding.cuh"
#include "kernels/families/gemm/sm90/bf16_loop.cuh"
#include "kernels/families/gemm/sm90/loader.cuh"
#include "kernels/families/gemm/sm90/staged_epilogue.cuh"

namespace kiln::hopper {

template <class C>
KILN_DEVICE void Consume(const Parameters<C>& parameters, Shared<C>& shared, int warp) {
  StageReader<C> stages(shared, warp);
  WaitForPredecessor();
  ZeroPadding<C>(parameters.args, warp, Geometry<C>::kConsumerWarps);
  for (Ticket ticket; (ticket = stages.NextTicket()).k_blocks > 0;) {
    const OutputTile<C> output(parameters.args, ticket.d_batch, ticket.row, ticket.rows,
                               ticket.column);
    typename Geometry<C>::Sums sums = {};
    if constexpr (C::kAccumulate) {
      if (Roles<C>::Team() == 0) output.LoadC(sums, stages.row, 0);
    }
    Multiply(stages, ticket.k_blocks, sums);
    if constexpr (C::kSplitsK) {
      if (Roles<C>::Teams() > 1) return ReduceAcrossCluster<C>(sums, output, shared, warp);
    }
    if constexpr (C::kStorePasses > 0) {
      StagedStore<C>(parameters.d(), shared, warp).Run(sums, output);
    } else {
      output.Store(sums, stages.row, 0);
    }
  }
  if constexpr (C::kStorePasses > 0) tma::WaitUntilStoresRead();
}

template <class C>
KILN_DEVICE void Gemm(const Parameters<C>& parameters) {
  using G = Geometry<C>;
  auto& shared = SharedMemory<Shared<C>, C::kSharedBytes>();
  const int warp = Warp();

  if (warp == 0 && ElectOne()) shared.InitBarriers();
  if (warp == G::kConsumerWarps && ElectOne()) {
#pragma unroll
    for (const TensorMap& map : parameters.maps) tma::PrefetchMap(map);
  }
  __syncthreads();
  if constexpr (Roles<C>::kTeamSize > 1) cluster::Rendezvous();

  // Large tiles take registers from the producers.
  constexpr int kProducerRegisters = C::kWarpgroups == 2 ? 40 : 32;
  if (warp < G::kConsumerWarps) {
    if constexpr (C::kConsumerRegisters > 0) wgmma::GrowRegisters<C::kConsumerRegisters>();
    Consume(parameters, shared, warp);
  } else {
    if constexpr (C::kConsumerRegisters > 0) wgmma::ShrinkRegisters<kProducerRegisters>();
    const int producer = warp - G::kConsumerWarps;
    if (producer < Producer<C>::kWarps) Producer<C>(parameters, shared, producer).Run();
    if (Roles<C>::Teams() > 1) cluster::Rendezvous();  // With ReduceAcrossCluster.
  }
}

}  // namespace kiln::hopper
