// The plain epilogue: sums start from C, if there is one, and go from registers straight to D.
#pragma once

#include "kernels/device/pipeline/tile.cuh"
#include "kernels/families/gemm/padding.cuh"

namespace kiln::gemm {

// Positions are relative to the tile, and those outside the problem are skipped. A warp's sums
// start at (`top`, `left`).
template <class C>
class Epilogue {
 public:
  static constexpr int kStagingBytesPerWarp = 0;

  KILN_DEVICE static void BeforeFirstTile(const Arguments& args, int warp, int warps) {
    ZeroPadding<C>(args, warp, warps);
  }
  KILN_DEVICE static void AfterLastTile() {}

  KILN_DEVICE Epilogue(const auto& parameters, const auto& tile, char* /*staging*/)
      : batch(tile.d_batch),
        row(tile.row),
        rows(tile.rows),
        column(tile.column),
        args_(parameters.args),
        d_(Origin(args_.d)) {}

  // Loading C here, and not at the end, keeps every load in flight at once although C may alias D.
  template <class Sums>
  KILN_DEVICE void Start(Sums& sums, int top, int left) const {
    if constexpr (C::kAccumulate) {
      const char* c = Origin(args_.c);
#pragma unroll
      for (int strip = 0; strip < Sums::kStrips; ++strip) {
#pragma unroll
        for (int i = 0; i < 4 * Sums::kFragments; ++i) {
          const int down = top + strip * Sums::kStripRows + i / 2 % 2 * 8;
          const Position at = OfLane(down, left + i / 4 * 8 + i % 2);
          sums.values[strip][i] = LoadIf(Contains(at), c + Offset(args_.c, at));
        }
      }
    }
  }

  template <int kStrips, int kColumns>
  KILN_DEVICE void Store(const Accumulators<kStrips, kColumns>& sums, int top, int left) const {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
      for (int i = 0; i < kColumns / 8; ++i) {
        StoreFragment(top + strip * sums.kStripRows, left + 8 * i, sums.Fragment(strip, i));
      }
    }
  }

  KILN_DEVICE void StoreFragment(int top, int left, float4 values) const {
    if constexpr (C::kSwap) {
      StoreOne(OfLane(top, left), values.x);
      StoreOne(OfLane(top, left + 1), values.y);
      StoreOne(OfLane(top + 8, left), values.z);
      StoreOne(OfLane(top + 8, left + 1), values.w);
    } else {
      StorePair(OfLane(top, left), values.x, values.y);
      StorePair(OfLane(top + 8, left), values.z, values.w);
    }
  }

 protected:
  // A position has two parts, so that a lane's many positions differ by constants.
  struct Position {
    int row, column;
    int lane_row, lane_column;
  };

  // The column must be even.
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

  // The column and N must be multiples of 8.
  KILN_DEVICE void StoreEight(Position at, uint4 bf16) const {
    if (Contains(at)) *reinterpret_cast<uint4*>(InD(at)) = bf16;
  }

  const int batch, row, rows, column;

 private:
  static constexpr i64 kBytes = C::kFp32Output ? 4 : 2;

  // Returns where this lane's first value belongs, for the fragment at (`top`, `left`).
  KILN_DEVICE static Position OfLane(int top, int left) {
    const int down = Lane() / 4, across = Lane() % 4 * 2;
    return C::kSwap ? Position{left, top, across, down} : Position{top, left, down, across};
  }

  KILN_DEVICE u32 Contains(Position at) const {
    // A swapped tile has sums for whole warpgroups, and those past its columns are spare.
    constexpr bool kSpareSums = C::kSwap && C::kTileN % 64 != 0;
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

}  // namespace kiln::gemm
