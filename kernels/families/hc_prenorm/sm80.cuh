// HyperConnection on any GPU from sm_80 on, on the pipeline of kernels/device/pipeline/sm80.cuh,
// which gives the one barrier and the PDL rule.
#pragma once

#include "kernels/device/ptx/mma.cuh"
#include "kernels/families/gemm/sm80/loader.cuh"
#include "kernels/families/hc_prenorm/policies.cuh"

namespace kiln::hc_prenorm::sm80 {

template <class C>
struct MainLoop {
  using Products = kiln::sm80::WarpSums<C>;
  using Sums = hc_prenorm::Sums<Products>;

  KILN_DEVICE static void Multiply(const kiln::sm80::Shared<C>& shared, int stage, int row,
                                   int column, Sums& sums) {
    const Stage<C>& operands = shared.stages[stage];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      u32 right[Products::kFragments / 2][4];
#pragma unroll
      for (int i = 0; i < Products::kFragments / 2; ++i) {
        operands.b.LoadRight(column + 16 * i, step, right[i]);
        // Tensor cores would drop the low 13 bits, which pulls every product toward zero.
#pragma unroll
        for (u32& value : right[i]) {
          asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(value) : "f"(__uint_as_float(value)));
        }
      }
#pragma unroll
      for (int strip = 0; strip < Products::kStrips; ++strip) {
        u32 left[4];
        sums.LoadLeft(operands.a, strip, row + 16 * strip, step, left);
#pragma unroll
        for (int i = 0; i < Products::kFragments; ++i) {
          mma::AddTf32(&sums.values[strip][4 * i], left, &right[i / 2][i % 2 * 2]);
        }
      }
    }
  }
};

}  // namespace kiln::hc_prenorm::sm80
