// A consumer warp's walk along K.
#pragma once

#include "kernels/device/wgmma.cuh"
#include "kernels/wgmma/block_scales.cuh"
#include "kernels/wgmma/pipeline.cuh"

namespace kiln::hopper {

template <class C>
class MainLoop {
 public:
  using G = Geometry<C>;
  using Sums = typename G::Sums;

  KILN_DEVICE MainLoop(Shared<C>& shared, int warp) : shared_(shared), warp_(warp) {
    if (warp_ / 4 == C::kWarpgroups - 1) PassTurn();
  }

  KILN_DEVICE Ticket NextTicket() {
    shared_.full[cursor_.stage].Wait(cursor_.parity);
    next_is_full_ = true;
    return shared_.tickets[cursor_.stage];
  }

  // Adds the product of the next `k_blocks` stages to `sums`.
  //
  // Tensor cores sum FP8 products with few bits, and each k-block has its own scales. So a block's
  // product is formed apart, then scaled and added in fp32. The two FP8 loops differ in what keeps
  // the tensor cores busy meanwhile.
  KILN_DEVICE void Run(int k_blocks, Sums& sums) {
    if constexpr (C::kInput == Input::kBf16) {
      RunBf16(k_blocks, sums);
    } else if constexpr (C::kInput == Input::kTf32) {
      RunTf32(k_blocks, sums);
    } else if constexpr (C::kTwoProducts) {
      RunFp8Overlapped(k_blocks, sums);
    } else {
      RunFp8InTurns(k_blocks, sums);
    }
  }

 private:
  static constexpr int kSteps = wgmma::kStepsPerLine;
  static constexpr bool kTakesTurns =
      C::kInput == Input::kFp8 && !C::kTwoProducts && C::kWarpgroups > 1;
  using Product = float[C::kMmaN / 2];

  // One batch stays in flight, so a stage goes back one turn late.
  KILN_DEVICE void RunBf16(int k_blocks, Sums& sums) {
    int in_use = -1;
    PinAll(sums);
#pragma unroll 1
    do {
      const int stage = AwaitStage();
      wgmma::Begin();
#pragma unroll
      for (int i = 0; i < kSteps * G::kStrips; ++i) {
        const int step = i / G::kStrips, strip = i % G::kStrips;
        C::AddStep(sums.values[strip], LeftRows(stage, strip).Step(step),
                   RightRows(stage, 0).Step(step));
      }
      wgmma::Commit();
      wgmma::Wait<1>();
      if (in_use >= 0) shared_.Release(in_use);
      in_use = stage;
    } while (--k_blocks > 0);
    wgmma::Wait<0>();
    shared_.Release(in_use);
    PinAll(sums);
  }

  // Each batch ends before the next load, because wgmma reads `left` from registers while it runs.
  KILN_DEVICE void RunTf32(int k_blocks, Sums& sums) {
    static_assert(G::kStrips == 1 && !C::kSwap);
    PinAll(sums);
#pragma unroll 1
    do {
      const int stage = AwaitStage();
      u32 left[2 * kSteps][4];
#pragma unroll
      for (int step = 0; step < 2 * kSteps; ++step) {
        shared_.stages[stage].a.LoadLeftAsTf32(G::WarpRow(warp_), step, left[step],
                                               sums.squares[0]);
      }
      wgmma::Begin();
#pragma unroll
      for (int step = 0; step < 2 * kSteps; ++step) {
        C::AddStep(sums.values[0], left[step], RightRows(stage, 0).Step(step));
      }
      wgmma::Commit();
      LookAhead();
      wgmma::Wait<0>();
      shared_.Release(stage);
    } while (--k_blocks > 0);
    PinAll(sums);
  }

  // Small tiles have registers for two products: one is formed while the other is added.
  KILN_DEVICE void RunFp8Overlapped(int k_blocks, Sums& sums) {
    static_assert(G::kStrips == 1 && C::kMmaN == G::kRightRows);
    Product even, odd;
    int pending = AwaitStage();
    Form(even, pending, 0, 0);
    const auto form_and_add = [&](Product& next, Product& last) {
      const int stage = AwaitStage();
      Form(next, stage, 0, 0);
      Add<1>(last, pending, 0, 0, sums);
      pending = stage;
    };
#pragma unroll 1
    for (; k_blocks > 2; k_blocks -= 2) {
      form_and_add(odd, even);
      form_and_add(even, odd);
    }
    if (k_blocks == 2) {
      form_and_add(odd, even);
      Add<0>(odd, pending, 0, 0, sums);
    } else {
      Add<0>(even, pending, 0, 0, sums);
    }
  }

  // Large tiles have room for one instruction's product: a warpgroup adds while another multiplies.
  KILN_DEVICE void RunFp8InTurns(int k_blocks, Sums& sums) {
#pragma unroll 1
    do {
      const int stage = AwaitStage();
#pragma unroll
      for (int strip = 0; strip < G::kStrips; ++strip) {
#pragma unroll
        for (int column = 0; column < G::kRightRows; column += C::kMmaN) {
          Product product;
          Form(product, stage, strip, column);
          Add<0>(product, stage, strip, column, sums);
        }
      }
    } while (--k_blocks > 0);
  }

  KILN_DEVICE void Form(Product& product, int stage, int strip, int column) {
    const auto left = LeftRows(stage, strip);
    const auto right = RightRows(stage, column);
    AwaitTurn();
    wgmma::Begin();
    C::MultiplyLine(product, left, right);
    wgmma::Commit();
    PassTurn();
  }

  template <int kLaterBatches>
  KILN_DEVICE void Add(Product& product, int stage, int strip, int column, Sums& sums) {
    const bool ends_stage = strip == G::kStrips - 1 && column + C::kMmaN == G::kRightRows;
    const BlockScales<C> scales(shared_.scales[stage], G::WarpRow(warp_) + 64 * strip, column);
    if (ends_stage) LookAhead();
    wgmma::Wait<kLaterBatches>();
    wgmma::Pin(product);
    if (ends_stage) shared_.Release(stage);
    scales.AddScaled(product, &sums.values[strip][column / 2]);
  }

  // Left alone, warpgroups fall into step and all add at once, with the tensor cores idle. Named
  // barriers pass the tensor cores round instead.
  KILN_DEVICE void AwaitTurn() {
    if constexpr (kTakesTurns) asm volatile("bar.sync %0, 256;" ::"r"(1 + warp_ / 4));
  }
  KILN_DEVICE void PassTurn() {
    if constexpr (kTakesTurns) {
      asm volatile("bar.arrive %0, 256;" ::"r"(1 + (warp_ / 4 + 1) % C::kWarpgroups));
    }
  }

  KILN_DEVICE int AwaitStage() {
    const int stage = cursor_.stage;
    if (!next_is_full_) shared_.full[stage].Wait(cursor_.parity);
    next_is_full_ = false;
    cursor_.Advance();
    return stage;
  }

  // Asks while the tensor cores are busy, which usually spares AwaitStage its round trip.
  KILN_DEVICE void LookAhead() { next_is_full_ = shared_.full[cursor_.stage].Test(cursor_.parity); }

  KILN_DEVICE static void PinAll(Sums& sums) {
#pragma unroll
    for (auto& strip : sums.values) wgmma::Pin(strip);
  }

  KILN_DEVICE auto LeftRows(int stage, int strip) const {
    return wgmma::Descriptor(G::Left(shared_.stages[stage]), G::WarpgroupRow(warp_) + 64 * strip);
  }

  KILN_DEVICE auto RightRows(int stage, int row) const {
    return wgmma::Descriptor(G::Right(shared_.stages[stage]), row);
  }

  Shared<C>& shared_;
  const int warp_;
  Cursor<C> cursor_;
  bool next_is_full_ = false;
};

}  // namespace kiln::hopper
