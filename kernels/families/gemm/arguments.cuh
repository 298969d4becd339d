// What a launch tells a kernel. What is compiled in arrives as a `Config` struct; see
// kernels/core/source_writer.cc.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln {

enum class Input {
  kFp8,   // e4m3 A and B, with a scale for every 1x128 of A and 128x128 of B.
  kBf16,  // bf16 A and B.
  kTf32,  // bf16 A and fp32 B, with the sum of squares of each row of A.
};

enum class Groups { kNone, kIndex, kPrefixSum, kCounts, kSizes, kOffsets };

// A batch of matrices in global memory. Strides are in bytes.
struct View {
  char* data;
  i64 batch_stride;
  i64 row_stride;
  i64 column_stride;

  KILN_DEVICE char* Row(int batch, int row) const {
    return data + batch * batch_stride + row * row_stride;
  }
};

// Mirrors AddArguments in kernels/families/gemm/launch.cc. A family ignores the operands that it
// lacks.
struct Arguments {
  View a, b, c, d, a_scales, b_scales, square_sums;
  const void* groups;
  int m;
  int group_count;
  int partial_sums;  // Slices of K, each written to its own batch of D.
  int band;          // Tile rows that the scheduler walks together.
  int constant_weights;
  int zero_padding;
};

}  // namespace kiln
