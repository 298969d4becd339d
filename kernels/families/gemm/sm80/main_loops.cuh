// A warp's product over one stage, with mma.sync.
#pragma once

#include "kernels/device/pipeline/operand_tile.cuh"
#include "kernels/families/gemm/epilogue.cuh"
#include "kernels/families/gemm/scales.cuh"

namespace kiln::portable {

template <class C>
using Sums = Accumulators<C::kTileM / C::kWarpsM / 16, 16, C::kTileN / C::kWarpsN>;

// Adds one 16x8 block's product over 32 bytes of K to `quad`.
template <Input kInput>
KILN_DEVICE void Mma(float* quad, const u32 (&left)[4], const u32* right) {
#define KILN_MMA(shape, type)                                                \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(quad[0]), "+f"(quad[1]), "+f"(quad[2]), "+f"(quad[3])           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
  if constexpr (kInput == Input::kFp8) {
    KILN_MMA("m16n8k32", "e4m3");
  } else if constexpr (kInput == Input::kBf16) {
    KILN_MMA("m16n8k16", "bf16");
  } else {
    KILN_MMA("m16n8k8", "tf32");
  }
#undef KILN_MMA
}

// Tensor cores drop an fp32 operand's low 13 bits, which would pull every product toward zero.
KILN_DEVICE void RoundToTf32(u32 (&values)[4]) {
#pragma unroll
  for (u32& value : values) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(value) : "f"(__uint_as_float(value)));
  }
}

template <class C>
KILN_DEVICE void Multiply(const Stage<C>& stage, int row, int column, Sums<C>& sums) {
  constexpr int kQuads = Sums<C>::kQuads;
#pragma unroll
  for (int step = 0; step < C::kTileK * Stage<C>::kBBytes / 32; ++step) {
    u32 right[kQuads / 2][4];
#pragma unroll
    for (int i = 0; i < kQuads / 2; ++i) {
      stage.b.LoadRight(column + 16 * i, step, right[i]);
      if constexpr (C::kInput == Input::kTf32) RoundToTf32(right[i]);
    }
#pragma unroll
    for (int strip = 0; strip < Sums<C>::kStrips; ++strip) {
      u32 left[4];
      if constexpr (C::kInput == Input::kTf32) {
        stage.a.LoadLeftAsTf32(row + 16 * strip, step, left, sums.squares[strip]);
      } else {
        stage.a.LoadLeft(row + 16 * strip, step, left);
      }
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        Mma<C::kInput>(&sums.values[strip][4 * quad], left, &right[quad / 2][quad % 2 * 2]);
      }
    }
  }
}

// Each k-block has its own scales, so its product is formed apart, a strip at a time.
template <class C>
KILN_DEVICE void MultiplyScaled(const Stage<C>& stage, const Scales<C>& scales, int row, int column,
                                Sums<C>& sums) {
  constexpr int kQuads = Sums<C>::kQuads, kSteps = 4;
  static_assert(Scales<C>::kSpan % (8 * kQuads) == 0, "a warp's columns share one scale");
  u32 right[kSteps][kQuads / 2][4];
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
#pragma unroll
    for (int i = 0; i < kQuads / 2; ++i) stage.b.LoadRight(column + 16 * i, step, right[step][i]);
  }
  const float b_scale = scales.b[column / Scales<C>::kSpan];
#pragma unroll
  for (int strip = 0; strip < Sums<C>::kStrips; ++strip) {
    float product[4 * kQuads] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      u32 left[4];
      stage.a.LoadLeft(row + 16 * strip, step, left);
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        Mma<C::kInput>(&product[4 * quad], left, &right[step][quad / 2][quad % 2 * 2]);
      }
    }
    const float* a_scales = &scales.a[row + 16 * strip + Lane() / 4];
    const float scale[] = {a_scales[0] * b_scale, a_scales[8] * b_scale};
#pragma unroll
    for (int i = 0; i < 4 * kQuads; ++i) {
      sums.values[strip][i] = __fmaf_rn(product[i], scale[i / 2 % 2], sums.values[strip][i]);
    }
  }
}

}  // namespace kiln::portable
