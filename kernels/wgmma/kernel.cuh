// Every family on Hopper: a persistent block in which one warp fetches tiles by TMA and whole
// warpgroups multiply them with wgmma.
#pragma once

#include "kernels/wgmma/main_loop.cuh"
#include "kernels/wgmma/producer.cuh"
#include "kernels/wgmma/split_k.cuh"
#include "kernels/wgmma/staged_store.cuh"

namespace kiln::hopper {

template <class C>
KILN_DEVICE void Consume(const Parameters<C>& parameters, Shared<C>& shared, int warp) {
  const int row = Geometry<C>::WarpRow(warp);
  MainLoop<C> main_loop(shared, warp);
  WaitForPredecessor();
  // No sooner, or the blocks of later launches crowd onto whichever SMs are idle.
  LetSuccessorStart();
  for (Ticket ticket; (ticket = main_loop.NextTicket()).k_blocks > 0;) {
    const OutputTile<C> output(parameters.args, ticket.d_batch, ticket.row, ticket.rows,
                               ticket.column);
    typename Geometry<C>::Sums sums = {};
    if constexpr (C::kAccumulate) {
      if (!C::kSplitsK || cluster::Rank() == 0) output.LoadC(sums, row, 0);
    }
    main_loop.Run(ticket.k_blocks, sums);
    if constexpr (C::kSplitsK) {
      if (cluster::Size() > 1) return ReduceAcrossCluster<C>(sums, output, shared, warp);
    }
    if constexpr (C::kStorePasses > 0) {
      StagedStore<C>(parameters.d(), shared, warp).Run(sums, output);
    } else {
      output.Store(sums, row, 0);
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
  if constexpr (G::kMulticast > 1) cluster::Rendezvous();

  // Large tiles launch a whole producer warpgroup, only to take its registers.
  constexpr int kProducerRegisters = C::kWarpgroups == 2 ? 40 : 32;
  if (warp < G::kConsumerWarps) {
    if constexpr (C::kConsumerRegisters > 0) wgmma::GrowRegisters<C::kConsumerRegisters>();
    Consume(parameters, shared, warp);
  } else {
    if constexpr (C::kConsumerRegisters > 0) wgmma::ShrinkRegisters<kProducerRegisters>();
    const int role = warp - G::kConsumerWarps;
    if (role < G::kProducerWarps) {
      Producer<C>(parameters, shared).Run(/*fetches_scales=*/G::kProducerWarps == 2 && role == 1);
    }
    if (C::kSplitsK && cluster::Size() > 1) cluster::Rendezvous();
  }
  // A block's barriers must outlive its partner's last arrival at them.
  if constexpr (G::kMulticast > 1) cluster::Rendezvous();
}

}  // namespace kiln::hopper
