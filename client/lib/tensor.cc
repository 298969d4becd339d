#include "client/lib/tensor.h"

#include <array>

namespace kiln::client {
namespace {

struct DtypeFacts {
  const char* name;
  int bytes;
};

DtypeFacts FactsOf(int32_t dtype) {
  // In the order of kiln_dtype.
  static constexpr std::array<DtypeFacts, 6> kFacts = {
      {{"an unknown type", 0}, {"fp8", 1}, {"bf16", 2}, {"fp32", 4}, {"int32", 4}, {"int64", 8}}};
  return kFacts[static_cast<size_t>(dtype) < kFacts.size() ? dtype : 0];
}

}  // namespace

const char* DtypeName(int32_t dtype) { return FactsOf(dtype).name; }

int DtypeBytes(int32_t dtype) { return FactsOf(dtype).bytes; }

Status CheckTensor(std::string_view name, const kiln_tensor* tensor, int min_rank, int max_rank) {
  if (tensor == nullptr) return Error(KILN_INVALID_ARGUMENT, name, " is missing");
  if (tensor->rank < min_rank || tensor->rank > max_rank) {
    return Error(KILN_INVALID_ARGUMENT, name, " must have rank ", min_rank,
                 max_rank > min_rank ? Concat(" to ", max_rank) : "", ", but has rank ",
                 tensor->rank);
  }
  bool empty = false;
  for (int axis = 0; axis < tensor->rank; ++axis) {
    if (tensor->shape[axis] < 0) {
      return Error(KILN_INVALID_ARGUMENT, name, " has the negative extent ", tensor->shape[axis]);
    }
    empty |= tensor->shape[axis] == 0;
  }
  if (tensor->data == nullptr && !empty) {
    return Error(KILN_INVALID_ARGUMENT, name, " has elements, but its data is null");
  }
  return {};
}

}  // namespace kiln::client
