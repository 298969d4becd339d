#include "client/tools/harness/matrix_batch.h"

#include <algorithm>

#include "client/tools/harness/cuda_calls.h"

namespace kiln::tools::harness {

MatrixBatch MatrixBatch::Of(kiln_dtype dtype, int64_t batches, int64_t rows, int64_t columns,
                            Order order, int64_t alignment) {
  const bool row_major = order == Order::kRowMajor;
  const int64_t pitch = RoundUp(std::max<int64_t>(row_major ? columns : rows, 1), alignment);
  return {.dtype = dtype,
          .batches = batches,
          .rows = rows,
          .columns = columns,
          .batch_stride = pitch * std::max<int64_t>(row_major ? rows : columns, 1),
          .row_stride = row_major ? pitch : 1,
          .column_stride = row_major ? 1 : pitch};
}

absl::Status MatrixBatch::Randomise(Device& device, Role role, int copies) {
  KILN_ASSIGN_OR_RETURN(PatternBuffer input, device.RandomInput(role, dtype, elements() * copies));
  memory = std::move(input.memory);
  pattern = input.pattern;
  return absl::OkStatus();
}

// Every bit set is a NaN in each of the output types.
absl::Status MatrixBatch::Spoil(const Device& device) const {
  if (!present()) return absl::OkStatus();
  KILN_CUDA(cuMemsetD8Async, Address(memory.get()), 0xff, bytes(), device.stream());
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::byte>> MatrixBatch::Download(const Device& device, int64_t offset,
                                                             int64_t count) const {
  std::vector<std::byte> copy(count * ElementBytes(dtype));
  KILN_CUDA(cuMemcpyDtoHAsync, copy.data(), Address(memory.get()) + offset * ElementBytes(dtype),
            copy.size(), device.stream());
  KILN_CUDA(cuStreamSynchronize, device.stream());
  return copy;
}

int64_t MatrixBatch::elements() const {
  return RoundUp(std::max<int64_t>(batches, 1) * batch_stride, 256);
}

kiln_tensor MatrixBatch::View(int copy) const {
  void* data = memory.get() + copy * bytes();
  if (batches == 0) return {data, dtype, 2, {rows, columns}, {row_stride, column_stride}};
  return {data, dtype, 3, {batches, rows, columns}, {batch_stride, row_stride, column_stride}};
}

}  // namespace kiln::tools::harness
