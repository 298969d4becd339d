// Accumulators, and their way to and from global memory through ordinary loads and stores.
#pragma once

#include "kernels/device/arguments.cuh"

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
      : args_(args), batch_(batch), row_(row), rows_(rows), column_(column) {}

  KILN_DEVICE int batch() const { return batch_; }
  KILN_DEVICE int row() const { return row_; }
  KILN_DEVICE int rows() const { return rows_; }
  KILN_DEVICE int column() const { return column_; }

  // Starts a warp's sums from C. Loading it here, not at the end, keeps every load in flight at
  // once although C may alias D.
  template <class Sums>
  KILN_DEVICE void LoadC(Sums& sums, int row, int column) const {
#pragma unroll
    for (int strip = 0; strip < Sums::kStrips; ++strip) {
#pragma unroll
      for (int i = 0; i < Sums::kQuads * 4; ++i) {
        const int down = row + strip * Sums::kStripPitch + Lane() / 4 + i / 2 % 2 * 8;
        const int across = column + i / 4 * 8 + Lane() % 4 * 2 + i % 2;
        sums.values[strip][i] = C::kSwap ? Load(across, down) : Load(down, across);
      }
    }
  }

  template <class Sums>
  KILN_DEVICE void Store(const Sums& sums, int row, int column) const {
#pragma unroll
    for (int strip = 0; strip < Sums::kStrips; ++strip) {
      const int top = row + strip * Sums::kStripPitch;
#pragma unroll
      for (int quad = 0; quad < Sums::kQuads; ++quad) {
        StoreQuad(top, column + 8 * quad, sums.Quad(strip, quad));
      }
      if constexpr (C::kInput == Input::kTf32) {
        if (column == 0) StoreSquareSums(top, sums.SquareSums(strip));
      }
    }
  }

  // A warp stores the 16x8 block at (`row`, `column`).
  KILN_DEVICE void StoreQuad(int row, int column, float4 quad) const {
    row += Lane() / 4;
    column += Lane() % 4 * 2;
    if constexpr (C::kSwap) {
      StoreOne(column, row, quad.x);
      StoreOne(column + 1, row, quad.y);
      StoreOne(column, row + 8, quad.z);
      StoreOne(column + 1, row + 8, quad.w);
    } else {
      StorePair(row, column, quad.x, quad.y);
      StorePair(row + 8, column, quad.z, quad.w);
    }
  }

  KILN_DEVICE void StoreSquareSums(int row, float4 quad) const {
    row += Lane() / 4 + Lane() % 2 * 8;
    if (column_ == 0 && Lane() % 4 < 2 && row < rows_) {
      *reinterpret_cast<float*>(args_.square_sums.Row(batch_, row_ + row)) =
          Lane() % 2 == 0 ? quad.x : quad.z;
    }
  }

  // `column` is even.
  KILN_DEVICE void StorePair(int row, int column, float left, float right) const {
    if (C::kN % 2 == 1 && column_ + column == C::kN - 1) return StoreOne(row, column, left);
    if (!Contains(row, column)) return;
    if constexpr (C::kFp32Output) {
      *At<float2>(args_.d, row, column) = {left, right};
    } else {
      *At<u32>(args_.d, row, column) = PackBf16(left, right);
    }
  }

 private:
  KILN_DEVICE bool Contains(int row, int column) const {
    constexpr bool kWholeTiles = C::kN % (C::kTileN * C::kClusterN) == 0;
    return row < rows_ && (kWholeTiles || column < C::kN - column_);
  }

  template <class T>
  KILN_DEVICE T* At(const View& view, int row, int column) const {
    constexpr i64 kBytes = C::kFp32Output ? 4 : 2;
    char* address = view.Row(batch_, row_ + row) + column_ * kBytes + column * kBytes;
    __builtin_assume(__isGlobal(address));
    return reinterpret_cast<T*>(address);
  }

  KILN_DEVICE float Load(int row, int column) const {
    if constexpr (C::kFp32Output) {
      return Contains(row, column) ? *At<float>(args_.c, row, column) : 0;
    } else {
      return UnpackBf16(Contains(row, column) ? *At<u16>(args_.c, row, column) : 0);
    }
  }

  KILN_DEVICE void StoreOne(int row, int column, float value) const {
    if (!Contains(row, column)) return;
    if constexpr (C::kFp32Output) {
      *At<float>(args_.d, row, column) = value;
    } else {
      *At<u16>(args_.d, row, column) = PackBf16(value, 0);
    }
  }

  const Arguments& args_;
  const int batch_, row_, rows_, column_;
};

}  // namespace kiln
