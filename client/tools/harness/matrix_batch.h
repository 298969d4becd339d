#pragma once

#include <cstdint>
#include <vector>

#include "client/tools/harness/device.h"
#include "kiln/kiln.h"

namespace kiln::tools::harness {

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// The matrices lie on the device, perhaps in several copies.
struct MatrixBatch {
  enum class Order { kRowMajor, kColumnMajor };

  // Pads the leading dimension to a multiple of `alignment` elements. With `batches` of 0 the
  // tensor has rank 2. It has no memory yet.
  static MatrixBatch Of(kiln_dtype dtype, int64_t batches, int64_t rows, int64_t columns,
                        Order order, int64_t alignment);

  // Makes it an input: gives it the random values of `role`, enough for `copies`.
  absl::Status Randomise(Device& device, Role role, int copies = 1);

  // Fills an output, if it is present, with NaN.
  absl::Status Spoil(const Device& device) const;
  // Waits for the device's stream, and returns `count` elements from `offset` on.
  absl::StatusOr<std::vector<std::byte>> Download(const Device& device, int64_t offset,
                                                  int64_t count) const;

  // Returns the index of an element from the start of its copy.
  int64_t Offset(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_stride + row * row_stride + column * column_stride;
  }
  // Reads an input's first copy.
  float Value(int64_t batch, int64_t row, int64_t column) const {
    return (*pattern)[Offset(batch, row, column)];
  }
  // These measure from one copy to the next.
  int64_t elements() const;
  int64_t bytes() const { return elements() * ElementBytes(dtype); }
  bool present() const { return memory != nullptr; }
  kiln_tensor View(int copy = 0) const;

  kiln_dtype dtype = KILN_FP32;
  int64_t batches = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t batch_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  Buffer memory;
  const Pattern* pattern = nullptr;
};

}  // namespace kiln::tools::harness
