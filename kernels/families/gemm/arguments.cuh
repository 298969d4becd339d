// What a launch tells a GEMM. What is compiled in arrives as a Config, which matmul.cc writes.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln::gemm {

enum class Groups { kNone, kIndex, kPrefixSum, kCounts, kSizes, kOffsets };

// Contiguous groups start at multiples of this many rows.
constexpr int kGroupAlignment = 128;

// A view is a batch of matrices in global memory. Its strides are in bytes.
struct View {
  char* data;
  i64 batch_stride;
  i64 row_stride;
  i64 column_stride;

  KILN_DEVICE char* Row(int batch, int row) const {
    return data + batch * batch_stride + row * row_stride;
  }
};

// AddArguments in launch.cc mirrors this. A kernel ignores the operands that it lacks.
struct Arguments {
  View a, b, c, d, a_scales, b_scales;
  const void* groups;
  int m;
  int group_count;
  int raster_height;
  int constant_weights;
  int zero_padding;
};

}  // namespace kiln::gemm
