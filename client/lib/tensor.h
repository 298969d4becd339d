#pragma once

#include <cstdint>
#include <string_view>

#include "client/lib/status.h"

namespace kiln::client {

// Such as "bf16".
const char* DtypeName(int32_t dtype);

// 0 for a type that this version does not know.
int DtypeBytes(int32_t dtype);

// Checks that `tensor` is there, has a rank in this range and a shape that memory could have.
Status CheckTensor(std::string_view name, const kiln_tensor* tensor, int min_rank, int max_rank);

// Along an axis counted from the last, which the tensor must have.
inline int64_t Extent(const kiln_tensor& tensor, int axis) {
  return tensor.shape[tensor.rank - 1 - axis];
}
inline int64_t Stride(const kiln_tensor& tensor, int axis) {
  return tensor.strides[tensor.rank - 1 - axis];
}

}  // namespace kiln::client
