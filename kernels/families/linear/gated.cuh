// The gated product, out = silu(x * gate^T) * (x * up^T), where the weights are gate and then up.
//
// A tile takes its rows of weights from the two halves in turn, in runs of kScaleSpan, so that the
// lane that has an output's gate also has its up:
//
//     swapped     gate 0-7, up 0-7, gate 8-15, up 8-15, ...    a warp's two rows of a fragment
//     otherwise   gate 0-127, up 0-127                         fragments half a tile apart
//
// So the tile at column c of the product has the outputs from c / 2 on.
#pragma once

#include "kernels/families/gemm/epilogue.cuh"
#include "kernels/families/gemm/sm90/boxes.cuh"
#include "kernels/families/linear/quantise.cuh"

namespace kiln::linear {

// ProductKernel::AddParameters in kernels.cc mirrors this.
struct Arguments : gemm::Arguments {
  View out_scales;
};

// The map's last axis chooses the half, and its rows run on through all matrices. A box is a run of
// each half, or of one where two blocks share the weights.
template <class C>
struct GatedBoxes {
  static constexpr int kRun = C::kScaleSpan;
  static constexpr int kBoxes = C::kTileN / (2 * kRun);
  static_assert(C::kClusterM == 1 || (C::kClusterM == 2 && kBoxes == 1));

  KILN_DEVICE static int RowOf(int column, int offset) {
    return column / 2 + offset / (2 * kRun) * kRun + offset / kRun % 2 * (C::kN / 2);
  }

  KILN_DEVICE static constexpr int Bytes() { return C::kTileN * kSmemRowBytes; }

  KILN_DEVICE void Load(typename Stage<C>::B& to, int k_block, Barrier& landed) const {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      const u32 address = SharedAddress(&to) + (2 * box + Half()) * kRun * kSmemRowBytes;
      tma::Load<(C::kClusterM > 1)>(address, map, BoxOf(box, k_block), landed, streamed,
                                    sm90::ClusterRoles<C>::MulticastMask());
    }
  }

  KILN_DEVICE void Prefetch(int k_block) const {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) tma::Prefetch(map, BoxOf(box, k_block));
  }

  KILN_DEVICE static int Half() { return C::kClusterM > 1 ? sm90::ClusterRoles<C>::Peer() : 0; }

  KILN_DEVICE tma::Box BoxOf(int box, int k_block) const {
    return {k_block * C::kTileK, batch * C::kN + column / 2 + box * kRun, Half()};
  }

  const TensorMap& map;
  int column, batch;
  bool streamed;
};

KILN_DEVICE float Silu(float x) {
  constexpr float kLog2E = 1.44269504f;
  float exponential;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(exponential) : "f"(-kLog2E * x));
  return x * Reciprocal(1 + exponential);
}

// Returns two outputs as BF16. Those that go on to FP8 are rounded so too, as they are when a
// separate launch quantises them.
template <class C>
KILN_DEVICE u32 SwiGlu(float2 gates, float2 ups) {
  const auto step = [](float2 x) -> float2 {
    if constexpr (!C::kRoundsEachStep) return x;
    const u32 pair = PackBf16(x.x, x.y);
    return {UnpackBf16(pair), UnpackBf16(pair >> 16)};
  };
  gates = step(gates);
  ups = step(ups);
  const float2 silus = step({Silu(gates.x), Silu(gates.y)});
  return PackBf16(silus.x * ups.x, silus.y * ups.y);
}

// Among each four lanes, lane i gets word i of them all.
KILN_DEVICE void TransposeAmongFourLanes(u32 (&words)[4]) {
#pragma unroll
  for (int distance = 1; distance < 4; distance *= 2) {
    const bool is_upper = Lane() & distance;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i & distance) continue;
      u32 &low = words[i], &high = words[i + distance];
      const u32 theirs = __shfl_xor_sync(kAllLanes, is_upper ? low : high, distance);
      low = is_upper ? theirs : low;
      high = is_upper ? high : theirs;
    }
  }
}

template <class C>
class GatedEpilogue : public gemm::Epilogue<C> {
 public:
  KILN_DEVICE GatedEpilogue(const auto& parameters, const auto& tile, char* staging)
      : gemm::Epilogue<C>(parameters, tile, staging), args_(parameters.args) {}

  template <class Sums>
  KILN_DEVICE void Store(const Sums& sums, int top, int /*left*/) const {
    if constexpr (C::kSwap) {
#pragma unroll
      for (int i = 0; i < Sums::kFragments; ++i) StoreFragment(top, 8 * i, sums.Fragment(0, i));
    } else {
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        Outputs outputs;
#pragma unroll
        for (int i = 0; i < kPairs; ++i) {
          const float* gate = &sums.values[0][4 * i + 2 * lower];
          const float* up = gate + 4 * kPairs;
          outputs.pairs[i] = SwiGlu<C>({gate[0], gate[1]}, {up[0], up[1]});
        }
        const int row = top + 8 * lower + Lane() / 4;
        if constexpr (C::kFp8Output) {
          StoreAsFp8(row, outputs);
        } else {
          StoreAsBf16(row, outputs);
        }
      }
    }
  }

  // Only a swapped tile has both halves in one fragment, and so only its K can be split.
  KILN_DEVICE void StoreFragment(int top, int left, float4 values) const {
    static_assert(C::kSwap && !C::kFp8Output);
    if (top >= C::kTileN) return;
    const u32 pair = SwiGlu<C>({values.x, values.y}, {values.z, values.w});
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = left + Lane() % 4 * 2 + i;
      if (row < this->rows) Row<u16>(row)[top / 2 + Lane() / 4] = pair >> 16 * i;
    }
  }

 private:
  // Four lanes share a row of the tile, and take its pairs of outputs in turn. They trade these for
  // runs of 16 bytes, since the tensor cores idle while a warp issues its stores.
  static constexpr int kPairs = C::kTileN / 16;
  using Outputs = Bf16Pairs<kPairs>;

  KILN_DEVICE void StoreAsBf16(int row, const Outputs& outputs) const {
    // The narrowest tiles have fewer runs in a row than lanes.
    static_assert(kPairs < 4 || kPairs % 4 == 0);
#pragma unroll
    for (int first = 0; first < kPairs; first += 4) {
      u32 words[4] = {};
#pragma unroll
      for (int i = 0; i < Min(kPairs, 4); ++i) words[i] = outputs.pairs[first + i];
      TransposeAmongFourLanes(words);
      if (Lane() % 4 < kPairs) StoreRun<u16>(row, first, {words[0], words[1], words[2], words[3]});
    }
  }

  KILN_DEVICE void StoreAsFp8(int row, const Outputs& outputs) const {
    constexpr u32 kLowHalves = 0x5410, kHighHalves = 0x7632;
    const Quantiser<C, 4> quantiser(outputs);
#pragma unroll
    for (int first = 0; first < kPairs / 2; first += 4) {
      u32 words[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) words[i] = quantiser.Word(first + i);
      TransposeAmongFourLanes(words);
      StoreRun<char>(
          row, first,
          {__byte_perm(words[0], words[1], kLowHalves), __byte_perm(words[2], words[3], kLowHalves),
           __byte_perm(words[0], words[1], kHighHalves),
           __byte_perm(words[2], words[3], kHighHalves)});
    }
    const View& scales = args_.out_scales;
    char* scale = scales.Row(0, this->row + row) + this->column / C::kTileN * scales.column_stride;
    if (row < this->rows && Lane() % 4 == 0) *reinterpret_cast<float*>(scale) = quantiser.scale;
  }

  template <class Element>
  KILN_DEVICE void StoreRun(int row, int first, uint4 run) const {
    if (row < this->rows) reinterpret_cast<uint4*>(Row<Element>(row))[first + Lane() % 4] = run;
  }

  template <class Element>
  KILN_DEVICE Element* Row(int row) const {
    return reinterpret_cast<Element*>(args_.d.Row(0, this->row + row)) + this->column / 2;
  }

  const Arguments& args_;
};

}  // namespace kiln::linear
