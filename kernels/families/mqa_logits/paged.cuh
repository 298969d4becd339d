// Keys in the pages of a cache, which each request lists in a block table: a step of decoding.
#pragma once

#include "kernels/families/mqa_logits/kernel.cuh"

namespace kiln::mqa_logits {

// The tiles of all requests form one line, of which each block takes an equal stretch, however
// unequal the requests. Every block finds its own stretch from the lengths, which takes no longer
// than reading a schedule would, and spares a launch to make one.
struct Paged {
  // PagedLogits in family.cc mirrors this. Strides count elements.
  struct Arguments {
    const int* lengths;
    i64 request_stride, token_stride;
    const int* block_table;
    i64 table_stride;
    int requests;
    int longest;  // Both the table and the logits have room for this length.
  };

  template <class C>
  KILN_DEVICE static void Produce(const Parameters<C>& parameters, Producer<C>& producer) {
    const Arguments& args = parameters.source;
    u32 total = 0;
#pragma unroll 4
    for (int request = Lane(); request < args.requests; request += 32) {
      total += TilesOf<C>(args, request);
    }
    total = __reduce_add_sync(kAllLanes, total);
    const int share = total / gridDim.x, with_one_more = total % gridDim.x;
    int skipped = blockIdx.x * share + Min(blockIdx.x, with_one_more);
    int left = share + (blockIdx.x < with_one_more ? 1 : 0);

    // The lanes hold a window of 32 requests, and `skipped` counts from its start.
#pragma unroll 1
    for (int window = 0; left > 0 && window < args.requests; window += 32) {
      const int tiles = window + Lane() < args.requests ? TilesOf<C>(args, window + Lane()) : 0;
      if (const int all = __reduce_add_sync(kAllLanes, tiles); skipped >= all) {
        skipped -= all;
        continue;
      }
      const int first = Max(skipped - (InclusiveSum(tiles) - tiles), 0);
      for (u32 lanes = __ballot_sync(kAllLanes, first < tiles); lanes != 0 && left > 0;
           lanes &= lanes - 1) {
        const int lane = __ffs(lanes) - 1;
        const int taken = Min(__shfl_sync(kAllLanes, tiles - first, lane), left);
        LoadSegment(args, producer, window + lane, __shfl_sync(kAllLanes, first, lane), taken);
        left -= taken;
      }
      skipped = 0;
    }
  }

  KILN_DEVICE static void UseSpareWarp(const auto& /*parameters*/, int /*warp*/, int /*warps*/) {}

 private:
  KILN_DEVICE static int LengthOf(const Arguments& args, int request, int token) {
    const int length = args.lengths[request * args.request_stride + token * args.token_stride];
    return Clamp(length, 0, args.longest);
  }

  template <class C>
  KILN_DEVICE static int TilesOf(const Arguments& args, int request) {
    int length = 0;
#pragma unroll
    for (int token = 0; token < Producer<C>::kRows; ++token) {
      length = Max(length, LengthOf(args, request, token));
    }
    return CeilDiv(length, kTileKeys);
  }

  // The lanes read the block table 32 entries ahead, and never past the request's length.
  template <class C>
  KILN_DEVICE static void LoadSegment(const Arguments& args, Producer<C>& producer, int request,
                                      int first_tile, int tiles) {
    constexpr int kTokens = Producer<C>::kRows;
    constexpr int kPagesPerTile = kTileKeys / C::kPageKeys;
    const KeyRange range = {0, Lane() < kTokens ? LengthOf(args, request, Lane()) : 0};
    const int end = Min((first_tile + tiles) * kPagesPerTile,
                        CeilDiv(__reduce_max_sync(kAllLanes, range.end), C::kPageKeys));
    const int* table = args.block_table + request * args.table_stride;
    const auto read_from = [&](int entry) {
      return entry + Lane() < end ? table[entry + Lane()] : 0;
    };

    int ahead = read_from(first_tile * kPagesPerTile);
    producer.BeginSegment(request * kTokens, range, first_tile * kTileKeys, tiles);
#pragma unroll 1
    for (int entry = first_tile * kPagesPerTile; entry < end; entry += 32) {
      const int entries = ahead;
      ahead = read_from(entry + 32);
#pragma unroll 1
      for (int lane = 0; lane < Min(32, end - entry); lane += kPagesPerTile) {
        int pages[kPagesPerTile];
#pragma unroll
        for (int i = 0; i < kPagesPerTile; ++i)
          pages[i] = __shfl_sync(kAllLanes, entries, lane + i);
        producer.LoadKeys(0, pages, Min(kPagesPerTile, end - entry - lane), /*streamed=*/true);
      }
    }
  }
};

}  // namespace kiln::mqa_logits
