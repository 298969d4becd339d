// Fills stages with cp.async, in the layout that TMA would give.
#pragma once

#include "kernels/device/pipeline/sm80.cuh"
#include "kernels/families/gemm/scales.cuh"

namespace kiln::gemm::sm80 {

using namespace kiln::sm80;

template <class C>
class Loader {
 public:
  using Extras = StageScales<C>;

  KILN_DEVICE Loader(const Arguments& args, const Tile& tile)
      : args_(args), tile_(tile), scales_(args, tile, threadIdx.x) {}

  // The whole block calls this for each k-block of the tile, in order.
  KILN_DEVICE void Load(Shared<C>& shared, int stage, int k_block) {
    Stage<C>& to = shared.stages[stage];
    Copy(to.a, args_.a, tile_.a_batch, tile_.row, tile_.rows, k_block);
    Copy(to.b, args_.b, tile_.b_batch, tile_.column, C::kN - tile_.column, k_block);
    if constexpr (C::kHasScales) scales_.LoadNext(shared.extras[stage]);
  }

 private:
  // Copies `rows` rows from `row` on, and zeros for whatever lies past them or past K.
  template <class Operand>
  KILN_DEVICE static void Copy(Operand& to, const View& from, int batch, int row, int rows,
                               int k_block) {
    constexpr int kChunksAcross = Operand::kPanels * 8;
    constexpr int kRowsPerTurn = C::kThreads / kChunksAcross;
    const int k = k_block * C::kTileK;
    const int valid_rows = Operand::kKMajor ? rows : C::kK - k;
    const int valid_bytes = (Operand::kKMajor ? C::kK - k : rows) * Operand::kElementBytes;
    const i64 pitch = Operand::kKMajor ? from.row_stride : from.column_stride;
    const int chunk = threadIdx.x % kChunksAcross;
    const char* origin = from.Row(batch, row) + k * from.column_stride + chunk * 16;
#pragma unroll
    for (int first = 0; first < Operand::kSmemRows; first += kRowsPerTurn) {
      const int smem_row = first + threadIdx.x / kChunksAcross;
      if (Operand::kSmemRows % kRowsPerTurn != 0 && smem_row >= Operand::kSmemRows) break;
      const int bytes = smem_row < valid_rows ? Clamp(valid_bytes - chunk * 16, 0, 16) : 0;
      cp_async::Copy16(SharedAddress(to.panels[chunk / 8]) + SwizzledOffset(smem_row, chunk % 8),
                       bytes > 0 ? origin + smem_row * pitch : from.data, bytes);
    }
  }

  const Arguments& args_;
  const Tile& tile_;
  ScaleLoader<C, C::kThreads> scales_;
};

}  // namespace kiln::gemm::sm80
