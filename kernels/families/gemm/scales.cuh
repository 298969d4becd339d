// FP8 scales. They are copied one by one, so that any strides work with no transposing pass.
#pragma once

#include "kernels/device/pipeline/tile.cuh"
#include "kernels/device/ptx/cp_async.cuh"
#include "kernels/families/gemm/arguments.cuh"

namespace kiln::gemm {

// These are the scales of one k-block of one tile.
template <class C>
struct alignas(8) Scales {
  // A span's columns share a scale wherever the tile starts.
  static constexpr int kSpan = C::kScaleSpan;
  static constexpr int kSpans = C::kTileN / kSpan;

  float a[C::kTileM];
  float b[kSpans];
};

template <class C>
using StageScales = Scales<C>[C::kHasScales ? C::kStages : 1];

// `kThreads` threads copy a tile's scales with cp.async, one k-block after another. Rows and
// columns outside the problem keep stale scales, which reach only results that are never stored.
template <class C, int kThreads>
class ScaleLoader {
 public:
  KILN_DEVICE ScaleLoader(const Arguments& args, const Tile& tile, int thread)
      : ScaleLoader(args, tile, thread, tile.column + thread * Scales<C>::kSpan, 0) {}

  // This thread's span lies at row `column` of B. Starts at the tile's k-block number `first`.
  KILN_DEVICE ScaleLoader(const Arguments& args, const Tile& tile, int thread, u32 column,
                          int first)
      : args_(args), thread_(thread), rows_(tile.rows) {
    has_span_ = thread < Scales<C>::kSpans && column < C::kN;
    a_ = args.a_scales.Row(tile.a_batch, tile.row + thread) +
         (tile.first_k_block + first) * args.a_scales.column_stride;
    b_ = args.b_scales.Row(tile.b_batch, column / 128) +
         (tile.first_k_block + first) * args.b_scales.column_stride;
  }

  // Copies one k-block's scales, and moves on by `step` k-blocks.
  KILN_DEVICE void LoadNext(Scales<C>& scales, int step = 1) {
    const char* from = a_;
#pragma unroll
    for (int row = 0; row < C::kTileM; row += kThreads) {
      cp_async::CopyIf(thread_ < rows_ - row, scales.a + thread_ + row, from);
      from += kThreads * args_.a_scales.row_stride;
    }
    cp_async::CopyIf(has_span_, scales.b + thread_, b_);
    a_ += step * args_.a_scales.column_stride;
    b_ += step * args_.b_scales.column_stride;
  }

 private:
  const Arguments& args_;
  const int thread_, rows_;
  bool has_span_;
  const char* a_;
  const char* b_;
};

}  // namespace kiln::gemm
