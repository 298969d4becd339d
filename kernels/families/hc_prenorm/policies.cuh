// HyperConnection's pre-norm multiplies bf16 A by fp32 B in TF32, and sums the squares of each row
// of A on the way. N is small, so a caller may ask for partial sums over slices of K, which give
// more blocks work. This has what its kernels share; the loader is the GEMM's.
#pragma once

#include "kernels/device/pipeline/operand_tile.cuh"
#include "kernels/families/gemm/epilogue.cuh"
#include "kernels/families/gemm/scheduler.cuh"

namespace kiln::hc_prenorm {

// DeclareMatrices in family.cc mirrors this.
struct Arguments : gemm::Arguments {
  gemm::View square_sums;
  int partial_sums;
};

// Walks the tiles once for each partial sum, which is one batch of D.
template <class C>
struct Scheduler : gemm::Raster<C> {
  static constexpr bool kNeedsPredecessor = false;
  using gemm::Raster<C>::Raster, gemm::Raster<C>::args_;

  KILN_DEVICE bool Next(Tile& tile) {
    const u32 index = this->index_ += this->clusters_;
    const u32 per_sum = this->ClusterTilesIn(args_.m);
    const int partial_sum = index / per_sum;
    if (partial_sum >= args_.partial_sums) return false;
    tile = this->Place(index % per_sum, 0, args_.m);
    tile.d_batch = partial_sum;
    tile.streams_weights = args_.raster_height <= 2;
    this->SliceK(partial_sum, args_.partial_sums, tile);
    if constexpr (C::kSplitsK) this->SliceK(this->part_.k_slice, this->part_.k_slices, tile);
    if (tile.k_blocks == 0) {
      // There are more slices than k-blocks. Loads past the end give zeros, which is the right sum.
      tile.first_k_block = this->kKBlocks;
      tile.k_blocks = 1;
    }
    return true;
  }
};

// The sums of squares ride behind the products as one more fragment, so split-K adds them too.
template <class Products>
struct Sums : Products {
  static constexpr int kFragments = Products::kFragments + 1;

  // Loads the left operand of a TF32 instruction, widened from 16 rows by 8 bf16, and adds up its
  // squares.
  KILN_DEVICE void LoadLeft(const auto& a, int strip, int row, int step, u32 (&to)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const char* chunk = a.panels[0] + SwizzledOffset(row + Lane() / 4 + i % 2 * 8, step);
      const float value = UnpackBf16(reinterpret_cast<const u16*>(chunk)[Lane() % 4 + i / 2 * 4]);
      squares[strip][i % 2] = __fmaf_rn(value, value, squares[strip][i % 2]);
      to[i] = __float_as_uint(value);
    }
  }

  KILN_DEVICE float4 Fragment(int strip, int fragment) const {
    if (fragment < Products::kFragments) return Products::Fragment(strip, fragment);
    // Four neighbouring lanes share each row.
    float upper = squares[strip][0], lower = squares[strip][1];
#pragma unroll
    for (int distance = 1; distance < 4; distance *= 2) {
      upper += __shfl_xor_sync(kAllLanes, upper, distance);
      lower += __shfl_xor_sync(kAllLanes, lower, distance);
    }
    return {upper, 0, lower, 0};
  }

  float squares[Products::kStrips][2];  // Holds this lane's part, for its upper and its lower row.
};

template <class C>
class Epilogue : public gemm::Epilogue<C> {
 public:
  KILN_DEVICE Epilogue(const auto& parameters, const auto& tile, char* staging)
      : gemm::Epilogue<C>(parameters, tile, staging), square_sums_(parameters.args.square_sums) {}

  template <class Products>
  KILN_DEVICE void Store(const Sums<Products>& sums, int top, int left) const {
    gemm::Epilogue<C>::Store(sums, top, left);
    if (left != 0) return;
#pragma unroll
    for (int strip = 0; strip < Products::kStrips; ++strip) {
      StoreSquares(top + strip * Products::kStripRows, sums.Fragment(strip, Products::kFragments));
    }
  }

  KILN_DEVICE void StoreFragment(int top, int left, float4 values) const {
    if (left < C::kTileN) {
      gemm::Epilogue<C>::StoreFragment(top, left, values);
    } else {
      StoreSquares(top, values);
    }
  }

 private:
  KILN_DEVICE void StoreSquares(int top, float4 values) const {
    const int down = top + Lane() / 4 + Lane() % 2 * 8;
    if (this->column == 0 && Lane() % 4 < 2 && down < this->rows) {
      *reinterpret_cast<float*>(square_sums_.Row(this->batch, this->row + down)) =
          Lane() % 2 == 0 ? values.x : values.z;
    }
  }

  const gemm::View& square_sums_;
};

// A k-block has 64 elements, and a TF32 instruction takes 8.
constexpr int kSteps = 8;

}  // namespace kiln::hc_prenorm
