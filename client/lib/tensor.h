#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "client/lib/status.h"

namespace kiln::client {

// Such as "bf16".
const char* DtypeName(int32_t dtype);

// 0 for a type that this version does not know.
int DtypeBytes(int32_t dtype);

Status WrongRank(std::string_view name, int rank, int min_rank, int max_rank);

// Checks that `tensor` is there, has a rank in this range and a shape that memory could have.
[[gnu::always_inline]] inline Status CheckTensor(std::string_view name, const kiln_tensor* tensor,
                                                 int min_rank, int max_rank) {
  if (tensor == nullptr) return Error(KILN_INVALID_ARGUMENT, name, " is missing");
  if (tensor->rank < min_rank || tensor->rank > max_rank) {
    return WrongRank(name, tensor->rank, min_rank, max_rank);
  }
  int64_t shortest = 1;
  for (int axis = 0; axis < tensor->rank; ++axis)
    shortest = std::min(shortest, tensor->shape[axis]);
  if (shortest < 0)
    return Error(KILN_INVALID_ARGUMENT, name, " has the negative extent ", shortest);
  if (shortest > 0 && tensor->data == nullptr) {
    return Error(KILN_INVALID_ARGUMENT, name, " has elements, but its data is null");
  }
  return {};
}

// Along an axis counted from the last, which the tensor must have.
inline int64_t Extent(const kiln_tensor& tensor, int axis) {
  return tensor.shape[tensor.rank - 1 - axis];
}
inline int64_t Stride(const kiln_tensor& tensor, int axis) {
  return tensor.strides[tensor.rank - 1 - axis];
}

}  // namespace kiln::client
