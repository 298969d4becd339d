// A consumer warp's walk along K.
#pragma once

#include "kernels/device/wgmma.cuh"
#include "kernels/wgmma/pipeline.cuh"

namespace kiln::hopper {

template <class C>
class MainLoop {
 public:
  using G = Geometry<C>;
  using Sums = typename G::Sums;

  KILN_DEVICE MainLoop(Shared<C>& shared, int warp) : shared_(shared), warp_(warp) {
    if constexpr (kOrdered) {
      if (warp_ / 4 == C::kWarpgroups - 1) PassTurn();
    }
  }

  KILN_DEVICE Ticket NextTicket() {
    shared_.full[cursor_.stage].Wait(cursor_.parity);
    return shared_.tickets[cursor_.stage];
  }

  // Adds the product of the next `k_blocks` stages to `sums`.
  KILN_DEVICE void Run(int k_blocks, Sums& sums) {
    int in_use = -1;
    next_is_full_ = C::kInput == Input::kFp8 && !(C::kExperiment & 64);
    if constexpr (C::kInput != Input::kFp8) PinAll(sums);
#pragma unroll 1
    do {
      const int stage = cursor_.stage;
      if (!next_is_full_) shared_.full[stage].Wait(cursor_.parity);
      cursor_.Advance();
      if constexpr (C::kInput == Input::kFp8) {
        MultiplyFp8(stage, sums);
      } else if constexpr (C::kInput == Input::kTf32) {
        MultiplyTf32(stage, sums);
      } else {
        // One batch stays in flight, so a stage goes back one turn late.
        IssueBf16(stage, sums);
        wgmma::Wait<1>();
        if (in_use >= 0) shared_.Release(in_use);
        in_use = stage;
      }
    } while (--k_blocks > 0);
    if constexpr (C::kInput == Input::kBf16) {
      wgmma::Wait<0>();
      shared_.Release(in_use);
    }
    if constexpr (C::kInput != Input::kFp8) PinAll(sums);
  }

 private:
  static constexpr int kSteps = wgmma::kStepsPerLine;
  static constexpr bool kOrdered = (C::kExperiment & 16) && C::kWarpgroups > 1;

  KILN_DEVICE void AwaitTurn() { asm volatile("bar.sync %0, 256;" ::"r"(1 + warp_ / 4)); }
  KILN_DEVICE void PassTurn() {
    asm volatile("bar.arrive %0, 256;" ::"r"(1 + (warp_ / 4 + 1) % C::kWarpgroups));
  }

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

  KILN_DEVICE void IssueBf16(int stage, Sums& sums) {
    const auto right = RightRows(stage, 0);
    wgmma::Begin();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int strip = 0; strip < G::kStrips; ++strip) {
        C::template Mma<true>(sums.values[strip], LeftRows(stage, strip).Step(step),
                              right.Step(step));
      }
    }
    wgmma::Commit();
  }

  // The batch ends here because wgmma reads its left operand from registers while it runs.
  KILN_DEVICE void MultiplyTf32(int stage, Sums& sums) {
    static_assert(G::kStrips == 1 && !C::kSwap);
    u32 left[2 * kSteps][4];
#pragma unroll
    for (int step = 0; step < 2 * kSteps; ++step) {
      shared_.stages[stage].a.LoadLeftAsTf32(G::WarpRow(warp_), step, left[step], sums.squares[0]);
    }
    const auto right = RightRows(stage, 0);
    wgmma::Begin();
#pragma unroll
    for (int step = 0; step < 2 * kSteps; ++step) {
      C::template Mma<true>(sums.values[0], left[step], right.Step(step));
    }
    wgmma::Commit();
    wgmma::Wait<0>();
    shared_.Release(stage);
  }

  // Tensor cores sum FP8 products with few bits, and each k-block has its own scales. So a block's
  // product is formed apart, one instruction's width at a time, then scaled and added in fp32.
  // While one warpgroup adds, the other has the tensor cores.
  KILN_DEVICE void MultiplyFp8(int stage, Sums& sums) {
#pragma unroll
    for (int strip = 0; strip < G::kStrips; ++strip) {
      const int row = G::WarpRow(warp_) + 64 * strip;
      u32 left[kSteps][4];
      if constexpr (C::kLeftInRegisters) {
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          G::Left(shared_.stages[stage]).LoadLeft(row, step, left[step]);
        }
      }
#pragma unroll
      for (int column = 0; column < G::kRightRows; column += C::kMmaN) {
        const auto right = RightRows(stage, column);
        float product[C::kMmaN / 2];
        if constexpr (kOrdered) AwaitTurn();
        wgmma::Begin();
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          if constexpr (C::kLeftInRegisters) {
            Step(step, product, left[step], right.Step(step));
          } else {
            Step(step, product, LeftRows(stage, strip).Step(step), right.Step(step));
          }
        }
        wgmma::Commit();
        if constexpr (kOrdered) PassTurn();
        const BlockScales scales(shared_.scales[stage], row, column);
        const bool last = strip == G::kStrips - 1 && column + C::kMmaN == G::kRightRows;
        if (last && !(C::kExperiment & 64))
          next_is_full_ = shared_.full[cursor_.stage].Test(cursor_.parity);
        wgmma::Wait<0>();
        wgmma::Pin(product);
        if (last) shared_.Release(stage);
#pragma unroll
        for (int i = 0; i < C::kMmaN / 2; ++i) {
          float& sum = sums.values[strip][column / 2 + i];
          sum = __fmaf_rn(product[i], scales.Of(i), sum);
        }
      }
    }
  }

  template <class Left>
  KILN_DEVICE static void Step(int step, float (&product)[C::kMmaN / 2], const Left& left,
                               u64 right) {
    if (step == 0) {
      C::template Mma<false>(product, left, right);
    } else {
      C::template Mma<true>(product, left, right);
    }
  }

  // The scale of each of a lane's accumulators in one instruction.
  class BlockScales {
   public:
    KILN_DEVICE BlockScales(const Scales<C>& scales, int row, int column) {
#pragma unroll
      for (int i = 0; i < kPairs * 2; ++i) {
        if constexpr (C::kSwap) {
          values_[i] = scales.a[i / 2 * 8 + Lane() % 4 * 2 + i % 2] * scales.b[row / kSpan];
        } else {
          values_[i] =
              scales.a[row + Lane() / 4 + i % 2 * 8] * scales.b[(column + i / 2 * kRun) / kSpan];
        }
      }
    }

    KILN_DEVICE float Of(int i) const {
      return values_[C::kSwap ? i / 4 * 2 + i % 2 : i * 2 / kRun * 2 + i / 2 % 2];
    }

   private:
    static constexpr int kSpan = Scales<C>::kSpan;
    static constexpr int kRun = C::kSwap ? 8 : PowerOfTwoFactor(C::kMmaN, kSpan);
    static constexpr int kPairs = C::kMmaN / kRun;

    float values_[kPairs * 2];
  };

  Shared<C>& shared_;
  const int warp_;
  Cursor<C> cursor_;
  bool next_is_full_;  // Found out while the tensor cores were busy.
};

}  // namespace kiln::hopper
