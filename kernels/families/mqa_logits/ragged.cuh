// Keys in one array, of which each row covers a range: the prompts of a prefill.
#pragma once

#include "kernels/families/mqa_logits/kernel.cuh"

namespace kiln::mqa_logits {

struct Ragged {
  // RaggedLogits in family.cc mirrors this.
  struct Arguments {
    const int* starts;
    const int* ends;
    int rows, keys;
    int splits;  // A block of rows has its keys cut into at most so many segments.
    int cleans;  // The logits outside a row's range become minus infinity.
  };

  // Blocks take segments in turn. Those of short ranges are fewer, and not shorter, because each
  // loads its queries anew.
  template <class C>
  KILN_DEVICE static void Produce(const Parameters<C>& parameters, Producer<C>& producer) {
    constexpr int kRows = Producer<C>::kRows;
    constexpr int kFewestTiles = 8;
    // TMA reads scales from a multiple of 16 bytes, and a warp's stores then fill whole sectors.
    constexpr int kKeyAlignment = 16;
    const Arguments& args = parameters.source;
    const u32 row_blocks = CeilDiv(args.rows, kRows);
#pragma unroll 1
    for (u32 index = blockIdx.x; index < row_blocks * args.splits; index += gridDim.x) {
      const int first_row = index % row_blocks * kRows;
      const bool has_row = Lane() < Min(kRows, args.rows - first_row);
      const KeyRange range = has_row ? RangeOf(parameters, first_row + Lane()) : KeyRange{};
      const int start = __reduce_min_sync(kAllLanes, range.end > 0 ? range.start : args.keys);
      const int end = __reduce_max_sync(kAllLanes, range.end);

      const int aligned_start = start / kKeyAlignment * kKeyAlignment;
      const int all_tiles = CeilDiv(end - aligned_start, kTileKeys);
      const int per_segment = Max(CeilDiv(all_tiles, args.splits), kFewestTiles);
      const int first_tile = index / row_blocks * per_segment;
      const int tiles = Min(per_segment, all_tiles - first_tile);
      if (tiles <= 0) continue;
      const int first_key = aligned_start + first_tile * kTileKeys;
      producer.BeginSegment(first_row, range, first_key, tiles);
#pragma unroll 1
      for (int tile = 0; tile < tiles; ++tile) {
        producer.LoadKeys(first_key + tile * kTileKeys, {0}, 1, /*streamed=*/false);
      }
    }
  }

  // No consumer stores outside a range, so these warps wait for nobody.
  template <class C>
  KILN_DEVICE static void UseSpareWarp(const Parameters<C>& parameters, int warp, int warps) {
    const Arguments& args = parameters.source;
    if (!args.cleans) return;
    const float minus_infinity = __uint_as_float(0xff800000);
#pragma unroll 1
    for (int row = warp * gridDim.x + blockIdx.x; row < args.rows; row += warps * gridDim.x) {
      const KeyRange range = RangeOf(parameters, row);
      char* logits = parameters.logits + row * parameters.row_stride;
      for (int key = Lane(); key < range.start; key += 32) {
        StoreLogit<C>(logits, key, minus_infinity);
      }
      for (int key = range.end + Lane(); key < args.keys; key += 32) {
        StoreLogit<C>(logits, key, minus_infinity);
      }
    }
  }

 private:
  // Clamps a row's range to the keys and to the room in its row. An empty one is from 0 to 0.
  template <class C>
  KILN_DEVICE static KeyRange RangeOf(const Parameters<C>& parameters, int row) {
    const Arguments& args = parameters.source;
    const int start = Clamp(args.starts[row], 0, args.keys);
    const int count = Min(Clamp(args.ends[row], 0, args.keys) - start, parameters.width);
    return count > 0 ? KeyRange{start, start + count} : KeyRange{};
  }
};

}  // namespace kiln::mqa_logits
