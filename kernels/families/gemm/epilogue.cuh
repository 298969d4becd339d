// Accumulators, and their way to and from global memory through ordinary loads and stores.
#pragma once

#include "kernels/families/gemm/arguments.cuh"

namespace kiln {

// A warp's share of a tile, as wgmma and mma.sync both lay it out: strips of 16 rows, each a run
// of 16x8 blocks. A lane holds a *quad* of each block: two adjacent columns of row Lane() / 4 and
// of the row 8 below. With C::kSwap these rows are columns of D.
template <int kStrips_, int kStripPitch_, int kColumns>
struct Accumulators {
  static constexpr int kStrips = kStrips_;
  static constexpr int kStripPitch = kStripPitch_;
  static constexpr int kQuads = kColumns / 8;

  KILN_DEVICE float4 Quad(int strip, int quad) const {
    const float* first = &values[strip][4 * quad];
    return {first[0], first[1], first[2], first[3]};
  }

  // Input::kTf32 only: the whole sums of squares of this lane's two rows, as a quad's x and z.
  KILN_DEVICE float4 SquareSums(int strip) const {
    float upper = squares[strip][0], lower = squares[strip][1];
#pragma unroll
    for (int distance = 1; distance < 4; distance *= 2) {
      upper += __shfl_xor_sync(kAllLanes, upper, distance);
      lower += __shfl_xor_sync(kAllLanes, lower, distance);
    }
    return {upper, 0, lower, 0};
  }

  float values[kStrips][kQuads * 4];
  float squares[kStrips][2];
};

// One tile of C and D. Positions are relative to the tile; those outside the problem are skipped.
template <class C>
class OutputTile {
 public:
  KILN_DEVICE OutputTile(const Arguments& args, int batch, int row, int rows, int column)
      : batch(batch), row(row), rows(rows), column(column), args_(args), d_(Origin(args.d)) {}

  // Starts a warp's sums from C. Loading it here, not at the end, keeps every load in flight at
  // once although C may alias D.
  template <class Sums>
  KILN_DEVICE void LoadC(Sums& sums, int top, int left) const {
    const char* c = Origin(args_.c);
#pragma unroll
    for (int strip = 0; strip < Sums::kStrips; ++strip) {
#pragma unroll
      for (int i = 0; i < Sums::kQuads * 4; ++i) {
        const int down = top + strip * Sums::kStripPitch + i / 2 % 2 * 8;
        const Position at = OfLane(down, left + i / 4 * 8 + i % 2);
        sums.values[strip][i] = LoadIf(Contains(at), c + Offset(args_.c, at));
      }
    }
  }

  template <class Sums>
  KILN_DEVICE void Store(const Sums& sums, int top, int left) const {
#pragma unroll
    for (int strip = 0; strip < Sums::kStrips; ++strip) {
      const int down = top + strip * Sums::kStripPitch;
#pragma unroll
      for (int quad = 0; quad < Sums::kQuads; ++quad) {
        StoreQuad(down, left + 8 * quad, sums.Quad(strip, quad));
      }
      if constexpr (C::kInput == Input::kTf32) {
        if (left == 0) StoreSquareSums(down, sums.SquareSums(strip));
      }
    }
  }

  // A warp stores the 16x8 block at (`top`, `left`).
  KILN_DEVICE void StoreQuad(int top, int left, float4 quad) const {
    if constexpr (C::kSwap) {
      StoreOne(OfLane(top, left), quad.x);
      StoreOne(OfLane(top, left + 1), quad.y);
      StoreOne(OfLane(top + 8, left), quad.z);
      StoreOne(OfLane(top + 8, left + 1), quad.w);
    } else {
      StorePair(OfLane(top, left), quad.x, quad.y);
      StorePair(OfLane(top + 8, left), quad.z, quad.w);
    }
  }

  KILN_DEVICE void StoreSquareSums(int top, float4 quad) const {
    const int down = top + Lane() / 4 + Lane() % 2 * 8;
    if (column == 0 && Lane() % 4 < 2 && down < rows) {
      *reinterpret_cast<float*>(args_.square_sums.Row(batch, row + down)) =
          Lane() % 2 == 0 ? quad.x : quad.z;
    }
  }

  // In two parts, so that a lane's many positions differ by constants.
  struct Position {
    int row, column;
    int lane_row, lane_column;
  };

  // The column is even.
  KILN_DEVICE void StorePair(Position at, float x, float y) const {
    const Position next = {at.row, at.column + 1, at.lane_row, at.lane_column};
    if constexpr (C::kN % 2 == 1) {
      StoreOne(at, x);
      StoreOne(next, y);
    } else if constexpr (C::kFp32Output) {
      asm volatile(KILN_IF(0) "st.global.v2.f32 [%1], {%2, %3}; }" ::"r"(Contains(at)),
                   "l"(InD(at)), "f"(x), "f"(y));
    } else {
      asm volatile(KILN_IF(0) "st.global.b32 [%1], %2; }" ::"r"(Contains(at)), "l"(InD(at)),
                   "r"(PackBf16(x, y)));
    }
  }

  const int batch, row, rows, column;

 private:
  static constexpr i64 kBytes = C::kFp32Output ? 4 : 2;

  // Where the first value of this lane's quad belongs, for the block at (`top`, `left`).
  KILN_DEVICE static Position OfLane(int top, int left) {
    const int down = Lane() / 4, across = Lane() % 4 * 2;
    return C::kSwap ? Position{left, top, across, down} : Position{top, left, down, across};
  }

  KILN_DEVICE u32 Contains(Position at) const {
    constexpr bool kSpareSums = C::kSwap && C::kTileN % 64 != 0;  // Past a narrow tile's columns.
    constexpr bool kAllStored = !kSpareSums && C::kN % (C::kTileN * C::kClusterN) == 0;
    const int columns = kSpareSums ? Min(C::kN - column, C::kTileN) : C::kN - column;
    return (at.row < rows - at.lane_row) & (kAllStored | (at.column < columns - at.lane_column));
  }

  KILN_DEVICE char* Origin(const View& view) const {
    return view.Row(batch, row) + column * kBytes;
  }

  KILN_DEVICE static i64 Offset(const View& view, Position at) {
    return (at.lane_row * view.row_stride + at.lane_column * kBytes) + at.row * view.row_stride +
           at.column * kBytes;
  }

  KILN_DEVICE char* InD(Position at) const { return d_ + Offset(args_.d, at); }

  KILN_DEVICE static float LoadIf(u32 wanted, const char* from) {
    u32 bits = 0;
    if constexpr (C::kFp32Output) {
      asm volatile(KILN_IF(1) "ld.global.b32 %0, [%2]; }" : "+r"(bits) : "r"(wanted), "l"(from));
    } else {
      asm volatile(KILN_IF(1) "ld.global.u16 %0, [%2]; }" : "+r"(bits) : "r"(wanted), "l"(from));
    }
    return C::kFp32Output ? __uint_as_float(bits) : UnpackBf16(bits);
  }

  KILN_DEVICE void StoreOne(Position at, float value) const {
    if constexpr (C::kFp32Output) {
      asm volatile(KILN_IF(0) "st.global.f32 [%1], %2; }" ::"r"(Contains(at)), "l"(InD(at)),
                   "f"(value));
    } else {
      asm volatile(KILN_IF(0) "st.global.u16 [%1], %2; }" ::"r"(Contains(at)), "l"(InD(at)),
                   "r"(PackBf16(value, 0)));
    }
  }

  const Arguments& args_;
  char* const d_;
};

}  // namespace kiln
