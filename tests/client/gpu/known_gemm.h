#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "tests/client/gpu/gpu.h"

namespace kiln::testing {

// An FP8 GEMM whose answer is exact in BF16: A and B are ones, and row i has the scale 2^(i % 3).
struct KnownGemm {
  KnownGemm(const ScopedContext& context, int64_t m, int64_t n, int64_t k) : context(context) {
    constexpr uint8_t kFp8One = 0x38;
    const int64_t k_blocks = k / 128;
    const int64_t n_blocks = (n + 127) / 128;
    std::vector<float> row_scales(m * k_blocks);
    for (int64_t i = 0; i < m * k_blocks; ++i) row_scales[i] = RowScale(i / k_blocks);
    a = MakeTensor(context.Upload(std::vector(m * k, kFp8One)), KILN_FP8_E4M3, {m, k});
    b = MakeTensor(context.Upload(std::vector(n * k, kFp8One)), KILN_FP8_E4M3, {n, k});
    a_scales = MakeTensor(context.Upload(row_scales), KILN_FP32, {m, k_blocks});
    b_scales = MakeTensor(context.Upload(std::vector(n_blocks * k_blocks, 1.0F)), KILN_FP32,
                          {n_blocks, k_blocks});
    d = MakeTensor(context.Upload(std::vector<uint16_t>(m * n)), KILN_BF16, {m, n});
  }

  static float RowScale(int64_t row) { return static_cast<float>(1 << row % 3); }

  kiln_status Launch(const Client& client, uint32_t flags = 0) const {
    const LaunchOptions options = context.OnStream(flags);
    return kiln_fp8_gemm(client.get(), &a, &a_scales, &b, &b_scales, &d, &options);
  }

  // Also clears the output, so that the next check needs another run.
  bool TakeRightAnswer() const {
    const int64_t n = d.shape[1];
    const std::vector<uint16_t> output = context.Download<uint16_t>(d.data, d.shape[0] * n);
    KILN_CU(cuMemsetD8Async, reinterpret_cast<CUdeviceptr>(d.data), 0,
            output.size() * sizeof(uint16_t), context.stream());
    for (int64_t i = 0; i < std::ssize(output); ++i) {
      const auto value = std::bit_cast<float>(uint32_t{output[i]} << 16);
      if (value != RowScale(i / n) * static_cast<float>(a.shape[1])) return false;
    }
    return true;
  }

  const ScopedContext& context;
  kiln_tensor a, a_scales, b, b_scales, d;
};

}  // namespace kiln::testing
