// Turns BF16 into FP8 with a scale for every 128 values of a row, to the same bits as the engines.
#pragma once

#include "kernels/families/gemm/arguments.cuh"

namespace kiln::linear {

using gemm::View;

constexpr int kScaleBlock = 128;

KILN_DEVICE float Reciprocal(float x) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  return inverse;
}

// Rounds as a division does, at the cost of three multiplications. The product with the inverse
// alone would round some values to the neighbouring FP8.
KILN_DEVICE float Divide(float x, float y, float inverse_of_y) {
  const float estimate = __fmul_rn(x, inverse_of_y);
  return __fmaf_rn(__fmaf_rn(-estimate, y, x), inverse_of_y, estimate);
}

// Holds the values of one block that one lane has, as pairs of BF16.
template <int kPairs>
struct Bf16Pairs {
  KILN_DEVICE float operator[](int i) const { return UnpackBf16(pairs[i / 2] >> i % 2 * 16); }

  u32 pairs[kPairs];
};

// kLanes neighbouring lanes share a block, and a whole warp constructs its quantisers together.
template <class C, int kLanes>
class Quantiser {
 public:
  using Values = Bf16Pairs<kScaleBlock / kLanes / 2>;

  KILN_DEVICE explicit Quantiser(const Values& values)
      : scale(ScaleOf(values)), values_(values), inverse_(Reciprocal(scale)) {}

  // Returns this lane's values from 4 * `word` on, as four FP8.
  KILN_DEVICE u32 Word(int word) const { return Pair(2 * word) | u32{Pair(2 * word + 1)} << 16; }

  const float scale;

 private:
  KILN_DEVICE u16 Pair(int pair) const {
    u16 fp8;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;"
        : "=h"(fp8)
        : "f"(Divide(values_[2 * pair + 1], scale, inverse_)),
          "f"(Divide(values_[2 * pair], scale, inverse_)));
    return fp8;
  }

  KILN_DEVICE static float ScaleOf(const Values& values) {
    constexpr float kLargestFp8 = 448;
    float largest = 1e-10f;  // A block of zeros gets a scale too.
#pragma unroll
    for (int i = 0; i < kScaleBlock / kLanes; ++i) largest = fmaxf(largest, fabsf(values[i]));
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, distance));
    }
    const float plain = Divide(largest, kLargestFp8, 1 / kLargestFp8);
    constexpr u32 kMantissa = (1 << 23) - 1;
    const float rounded_up = __uint_as_float((__float_as_uint(plain) + kMantissa) & ~kMantissa);
    return C::kPowerOfTwoScales ? rounded_up : plain;
  }

  const Values& values_;
  const float inverse_;
};

// Eight lanes take a block of a row that lies in memory, so that each makes one 16-byte chunk.
class Chunk {
 public:
  static constexpr int kLanes = 8;
  static constexpr int kBlocksPerWarp = 32 / kLanes;

  KILN_DEVICE void Load(const View& x, int row, int block) {
    const auto* from = reinterpret_cast<const uint4*>(x.Row(0, row)) + 2 * Index(block);
    const uint4 low = from[0], high = from[1];
    bf16_ = {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

  template <class C>
  KILN_DEVICE void Quantise() {
    const Quantiser<C, kLanes> quantiser(bf16_);
    fp8 = {quantiser.Word(0), quantiser.Word(1), quantiser.Word(2), quantiser.Word(3)};
    scale = quantiser.scale;
  }

  KILN_DEVICE void Store(const View& values, const View& scales, int row, int block) const {
    reinterpret_cast<uint4*>(values.Row(0, row))[Index(block)] = fp8;
    if (Lane() % kLanes == 0) {
      *reinterpret_cast<float*>(scales.Row(0, row) + block * scales.column_stride) = scale;
    }
  }

  uint4 fp8;
  float scale;

 private:
  KILN_DEVICE static int Index(int block) { return block * kLanes + Lane() % kLanes; }

  Bf16Pairs<8> bf16_;
};

// Calls `use(chunk, row, block)` for each block of the first `rows` rows of `x`, which `warps`
// warps share. Lanes past the last block repeat it, and so store the same bits again.
template <class C>
KILN_DEVICE void QuantiseRows(const View& x, int rows, int warp, int warps, auto use) {
  constexpr int kBlocks = C::kK / kScaleBlock;
  const i64 count = i64{rows} * kBlocks;
#pragma unroll 1
  for (i64 first = warp * Chunk::kBlocksPerWarp; first < count;
       first += warps * Chunk::kBlocksPerWarp) {
    const i64 wanted = first + Lane() / Chunk::kLanes;
    const u64 index = wanted < count ? wanted : count - 1;
    const int row = index / kBlocks, block = index % kBlocks;
    Chunk chunk;
    chunk.Load(x, row, block);
    chunk.Quantise<C>();
    use(chunk, row, block);
  }
}

// This kernel does nothing else. Under PDL it lets its successor start at once, so that a GEMM can
// fetch its first weights meanwhile.
namespace quantiser {

// QuantiserKernel in kernels.cc mirrors this.
template <class C>
struct Parameters {
  View x, values, scales;
  int rows;
};

template <class C>
KILN_DEVICE void Run(const Parameters<C>& parameters) {
  constexpr int kWarps = C::kThreads / 32;
  LetSuccessorStart();
  WaitForPredecessor();
  QuantiseRows<C>(parameters.x, parameters.rows, blockIdx.x * kWarps + Warp(), gridDim.x * kWarps,
                  [&](const Chunk& chunk, int row, int block) {
                    chunk.Store(parameters.values, parameters.scales, row, block);
                  });
}

}  // namespace quantiser
}  // namespace kiln::linear
