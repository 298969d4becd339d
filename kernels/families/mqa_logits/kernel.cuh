// The consumers of the logits' pipeline, and its entry. pipeline.cuh gives the protocol.
#pragma once

#include "kernels/device/ptx/wgmma.cuh"
#include "kernels/families/mqa_logits/pipeline.cuh"

namespace kiln::mqa_logits {

// Describes rows of kRowBytes, swizzled over as many bytes, to wgmma. operand_tile.cuh has the
// fields.
template <int kRowBytes>
struct RowsDescriptor {
  KILN_DEVICE u64 Step(int step) const {
    constexpr u64 kSwizzle = u64{kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3} << 62;
    constexpr u64 kRowsPitch = u64{kSwizzleRows * kRowBytes / 16} << 32;
    constexpr u32 kAddressBits = (1 << 18) - 1;
    return kSwizzle | kRowsPitch | ((address & kAddressBits) / 16 + step * 2);
  }

  u32 address;
};

// Holds what a lane needs of its warpgroup's rows for one segment. For two keys and each row, four
// neighbouring lanes have a quarter of the heads each. They trade partial sums so that each lane
// ends with one whole logit of a pair of rows:
//
//     Lane() % 4      0          1          2           3
//     key           upper      lower      upper       lower
//     row           first      first      second      second
template <class C>
class Rows {
 public:
  using Scores = float[Shared<C>::kColumns / 2];

  KILN_DEVICE Rows(const Parameters<C>& parameters, const Shared<C>& shared, int stage, int group) {
    const auto* weights = reinterpret_cast<const float2*>(shared.weights[stage][group]);
#pragma unroll
    for (int i = 0; i < kFragments; ++i) weights_[i] = weights[4 * i + Lane() % 4];
    const auto& segment = shared.segments[stage];
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const int within = 2 * pair + Lane() / 2 % 2;
      const int row = group * C::kGroupRows + within;
      ranges_[pair] = within < C::kGroupRows ? segment.ranges[row] : KeyRange{};
      const i64 skipped = parameters.compressed ? ranges_[pair].start : 0;
      logits_[pair] = parameters.logits + (segment.first_row + row) * parameters.row_stride -
                      skipped * (C::kFp32Output ? 4 : 2);
    }
  }

  // `key` and `scale` are this lane's, by the table above.
  KILN_DEVICE void Store(const Scores& scores, int key, float scale) const {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const float first = HalfOfHeads(scores, 2 * pair);
      const float second = C::kGroupRows > 1 ? HalfOfHeads(scores, 2 * pair + 1) : first;
      const float logit = scale * Trade(first, second, 2);
      if (key >= ranges_[pair].start && key < ranges_[pair].end) {
        StoreLogit<C>(logits_[pair], key, logit);
      }
    }
  }

 private:
  static constexpr int kFragments = Shared<C>::kColumns / 8;
  static constexpr int kPairs = CeilDiv(C::kGroupRows, 2);

  // Of two lanes `distance` apart, the lower gets the sum of their `x`, and the higher of their
  // `y`.
  KILN_DEVICE static float Trade(float x, float y, int distance) {
    const bool higher = Lane() & distance;
    return (higher ? y : x) + __shfl_xor_sync(kAllLanes, higher ? x : y, distance);
  }

  KILN_DEVICE float HalfOfHeads(const Scores& scores, int row) const {
    float upper = 0, lower = 0;
#pragma unroll
    for (int i = row * C::kHeads / 8; i < (row + 1) * C::kHeads / 8; ++i) {
      upper = __fmaf_rn(fmaxf(scores[4 * i], 0), weights_[i].x, upper);
      upper = __fmaf_rn(fmaxf(scores[4 * i + 1], 0), weights_[i].y, upper);
      lower = __fmaf_rn(fmaxf(scores[4 * i + 2], 0), weights_[i].x, lower);
      lower = __fmaf_rn(fmaxf(scores[4 * i + 3], 0), weights_[i].y, lower);
    }
    return Trade(upper, lower, 1);
  }

  float2 weights_[kFragments];
  KeyRange ranges_[kPairs];
  char* logits_[kPairs];
};

template <class C>
KILN_DEVICE void Consume(const Parameters<C>& parameters, Shared<C>& shared, int warp) {
  // Each stage then always has the same readers, who cannot miss a phase of its barrier.
  static_assert(C::kKeyStages % C::kTurns == 0);
  using Descriptor = RowsDescriptor<C::kHeadDim>;
  const int group = warp / 4 % C::kRowGroups;
  const int key_in_tile = warp % 4 * 16 + Lane() / 4 + Lane() % 2 * 8;
  int tile = warp / 4 / C::kRowGroups;  // This counts from the start of the current segment.
  RingPosition<C::kKeyStages> keys = {.stage = tile};
  for (RingPosition<C::kQueryStages> queries;; queries.Advance()) {
    shared.queries.full[queries.stage].Wait(queries.parity);
    const int tiles = __shfl_sync(kAllLanes, shared.segments[queries.stage].tiles, 0);
    if (tiles == 0) return;
    const int first_key = shared.segments[queries.stage].first_key + key_in_tile;
    const Rows<C> rows(parameters, shared, queries.stage, group);
    const Descriptor heads = {SharedAddress(shared.query_tiles[queries.stage][group])};
#pragma unroll 1
    for (; tile < tiles; tile += C::kTurns, keys.Advance(C::kTurns)) {
      shared.keys.full[keys.stage].Wait(keys.parity);
      const float scale = shared.key_scales[keys.stage][key_in_tile];
      typename Rows<C>::Scores scores;
      wgmma::Begin();
      C::Multiply(scores, Descriptor{SharedAddress(shared.key_tiles[keys.stage])}, heads);
      wgmma::Commit();
      wgmma::Wait<0>();
      wgmma::Pin(scores);
      shared.keys.Release(keys.stage);
      rows.Store(scores, first_key + tile * kTileKeys, scale);
    }
    tile -= tiles;
    shared.queries.Release(queries.stage);
  }
}

template <class C>
KILN_DEVICE void Run(const Parameters<C>& parameters) {
  constexpr int kConsumerWarps = 4 * C::kRowGroups * C::kTurns;
  auto& shared = SharedMemory<Shared<C>, C::kSharedBytes>();
  const int warp = Warp();
  if (warp == 0 && ElectOne()) {
    shared.keys.Init(4 * C::kRowGroups);
    shared.queries.Init(kConsumerWarps);
    Barrier::PublishInit();
  }
  if (warp == kConsumerWarps && Lane() < 4) tma::PrefetchMap((&parameters.queries)[Lane()]);
  // Every warp waits until the barriers are ready.
  __syncthreads();

  WaitForPredecessor();
  if (warp < kConsumerWarps) {
    Consume(parameters, shared, warp);
  } else if (warp == kConsumerWarps) {
    Producer<C> producer(parameters, shared);
    C::Source::Produce(parameters, producer);
    LetSuccessorStart();
    producer.Close();
  } else {
    C::Source::UseSpareWarp(parameters, warp - kConsumerWarps - 1, /*warps=*/3);
  }
}

}  // namespace kiln::mqa_logits
