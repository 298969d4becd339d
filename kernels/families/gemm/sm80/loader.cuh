// Fills stages with cp.async, in the layout that TMA would give.
#pragma once

#include "kernels/device/pipeline/operand_tile.cuh"

namespace kiln::portable {

// Copies `rows` rows from `row` on, and zeros for whatever lies past them or past K.
template <class C, class Operand>
KILN_DEVICE void LoadOperand(Operand& to, const View& from, int batch, int row, int rows,
                             int k_block) {
  constexpr int kChunksAcross = Operand::kPanels * 8;
  constexpr int kLinesPerTurn = C::kThreads / kChunksAcross;
  const int k = k_block * C::kTileK;
  const int lines = Operand::kKMajor ? rows : C::kK - k;
  const int line_bytes = (Operand::kKMajor ? C::kK - k : rows) * Operand::kElementBytes;
  const i64 pitch = Operand::kKMajor ? from.row_stride : from.column_stride;
  const int chunk = threadIdx.x % kChunksAcross;
  const char* origin = from.Row(batch, row) + k * from.column_stride + chunk * 16;
#pragma unroll
  for (int first = 0; first < Operand::kLines; first += kLinesPerTurn) {
    const int line = first + threadIdx.x / kChunksAcross;
    if (Operand::kLines % kLinesPerTurn != 0 && line >= Operand::kLines) break;
    const int bytes = line < lines ? Clamp(line_bytes - chunk * 16, 0, 16) : 0;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     SharedAddress(to.panels[chunk / 8]) + SwizzledOffset(line, chunk % 8)),
                 "l"(bytes > 0 ? origin + line * pitch : from.data), "r"(bytes)
                 : "memory");
  }
}

KILN_DEVICE void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kGroupsLeft>
KILN_DEVICE void WaitForCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kGroupsLeft) : "memory");
}

}  // namespace kiln::portable
