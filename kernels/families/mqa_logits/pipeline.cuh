// The logits of a sparse-attention indexer on Hopper, where many query heads share one key:
//
//     L[i, j] = key_scale[j] * sum over heads h of weights[i, h] * max(0, q[i, h] . key[j])
//
// A block works through *segments*: a few rows of queries, and a run of their keys in tiles of 64.
// Keys are wgmma's left operand and the rows' heads its right one, so that the sum over heads stays
// within four lanes. A Config's Source says where segments and keys come from.
//
// The last warpgroup's first warp is the producer, which fills a ring of queries and a ring of keys
// by TMA. The warpgroups before it are consumers. kRowGroups of them share each tile of keys, each
// with its own rows, and kTurns such sets take the tiles in turn.
//
//   Barrier            Who arrives                                  Who waits
//   queries.full[s]    the producer, with the bytes of q, weights   every consumer warp
//   queries.empty[s]   one lane of every consumer warp              the producer
//   keys.full[s]       the producer, with the bytes of keys, scales the consumers whose turn it is
//   keys.empty[s]      one lane of each of their warps              the producer
//
// Under PDL every warp waits for the predecessor before it touches global memory, and the successor
// may start once the producer has issued its last copy.
#pragma once

#include "kernels/device/pipeline/ring.cuh"

namespace kiln::mqa_logits {

using sm90::RingPosition;

constexpr int kTileKeys = 64;

// AddLaunch in family.cc mirrors this.
template <class C>
struct Parameters {
  TensorMap queries, weights, keys, key_scales;
  char* logits;
  i64 row_stride;  // This counts bytes.
  int width;       // A row has room for so many logits.
  int compressed;  // Each row starts at its own first key, and not at key 0.
  typename C::Source::Arguments source;
};

// A row has logits for the keys from `start` up to `end`.
struct KeyRange {
  int start = 0, end = 0;
};

template <int kStages>
struct RingBarriers {
  KILN_DEVICE void Init(int consumer_warps) {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      full[stage].Init(1);
      empty[stage].Init(consumer_warps);
    }
  }

  // The whole producer warp calls this, and gets the next stage once it is empty.
  KILN_DEVICE int Acquire(RingPosition<kStages>& position) {
    const int stage = position.stage;
    empty[stage].Wait(position.parity ^ 1);
    position.Advance();
    return stage;
  }

  // A whole consumer warp calls this, once it has read all that it needs of the stage.
  KILN_DEVICE void Release(int stage) {
    __syncwarp();
    if (Lane() == 0) empty[stage].Arrive();
  }

  Barrier full[kStages], empty[kStages];
};

// SharedBytes in family.cc mirrors this.
template <class C>
struct Shared {
  static constexpr int kRows = C::kRowGroups * C::kGroupRows;
  static constexpr int kColumns = C::kGroupRows * C::kHeads;  // One wgmma has so many.

  struct Segment {
    int first_row, first_key;
    int tiles;  // This is 0 when no segment is left.
    KeyRange ranges[kRows];
  };

  char key_tiles[C::kKeyStages][kTileKeys * C::kHeadDim];
  char query_tiles[C::kQueryStages][C::kRowGroups][kColumns * C::kHeadDim];
  float key_scales[C::kKeyStages][kTileKeys];
  float weights[C::kQueryStages][C::kRowGroups][kColumns];
  Segment segments[C::kQueryStages];
  RingBarriers<C::kKeyStages> keys;
  RingBarriers<C::kQueryStages> queries;
};

// A whole warp calls each of these.
template <class C>
class Producer {
 public:
  static constexpr int kRows = Shared<C>::kRows;

  KILN_DEVICE Producer(const Parameters<C>& parameters, Shared<C>& shared)
      : parameters_(parameters), shared_(shared) {}

  // Each of the first kRows lanes gives its row's `range`. `tiles` calls of LoadKeys must follow.
  KILN_DEVICE void BeginSegment(int first_row, KeyRange range, int first_key, int tiles) {
    const int stage = shared_.queries.Acquire(query_position_);
    auto& segment = shared_.segments[stage];
    if (Lane() < kRows) segment.ranges[Lane()] = range;
    __syncwarp();
    if (!ElectOne()) return;
    segment.first_row = first_row;
    segment.first_key = first_key;
    segment.tiles = tiles;
    Barrier& full = shared_.queries.full[stage];
#pragma unroll
    for (int group = 0; group < C::kRowGroups; ++group) {
      tma::Load(SharedAddress(shared_.query_tiles[stage][group]), parameters_.queries,
                {0, 0, first_row + group * C::kGroupRows}, full);
    }
    tma::Load(SharedAddress(shared_.weights[stage]), parameters_.weights, {0, first_row, 0}, full);
    full.ArriveExpecting(sizeof(shared_.query_tiles[0]) + sizeof(shared_.weights[0]));
  }

  // Fills a tile from key `key` on of the first `count` of `pages`. What that leaves of the tile is
  // stale, and must lie outside every row's range.
  template <int kPages>
  KILN_DEVICE void LoadKeys(int key, const int (&pages)[kPages], int count, bool streamed) {
    constexpr int kKeys = kTileKeys / kPages;
    const int stage = shared_.keys.Acquire(key_position_);
    if (!ElectOne()) return;
    Barrier& full = shared_.keys.full[stage];
#pragma unroll
    for (int i = 0; i < kPages; ++i) {
      if (i == count) break;
      tma::Load(SharedAddress(&shared_.key_tiles[stage][i * kKeys * C::kHeadDim]), parameters_.keys,
                {0, key, pages[i]}, full, streamed);
      tma::Load(SharedAddress(&shared_.key_scales[stage][i * kKeys]), parameters_.key_scales,
                {key, 0, pages[i]}, full, streamed);
    }
    full.ArriveExpecting(count * kKeys * (C::kHeadDim + sizeof(float)));
  }

  KILN_DEVICE void Close() {
    const int stage = shared_.queries.Acquire(query_position_);
    if (!ElectOne()) return;
    shared_.segments[stage].tiles = 0;
    shared_.queries.full[stage].Arrive();
  }

 private:
  const Parameters<C>& parameters_;
  Shared<C>& shared_;
  RingPosition<C::kQueryStages> query_position_;
  RingPosition<C::kKeyStages> key_position_;
};

template <class C>
KILN_DEVICE void StoreLogit(char* row, int column, float value) {
  if constexpr (C::kFp32Output) {
    reinterpret_cast<float*>(row)[column] = value;
  } else {
    reinterpret_cast<u16*>(row)[column] = PackBf16(value, 0);
  }
}

}  // namespace kiln::mqa_logits
