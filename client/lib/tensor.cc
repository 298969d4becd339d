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
  static constexpr std::array<DtypeFacts, 7> kFacts = {{{"an unknown type", 0},
                                                        {"fp8", 1},
                                                        {"bf16", 2},
                                                        {"fp32", 4},
                                                        {"int32", 4},
                                                        {"int64", 8},
                                                        {"uint8", 1}}};
  return kFacts[static_cast<size_t>(dtype) < kFacts.size() ? dtype : 0];
}

}  // namespace

const char* DtypeName(int32_t dtype) { return FactsOf(dtype).name; }

int DtypeBytes(int32_t dtype) { return FactsOf(dtype).bytes; }

Status WrongRank(std::string_view name, int rank, int min_rank, int max_rank) {
  return Error(KILN_INVALID_ARGUMENT, name, " must have rank ", min_rank,
               max_rank > min_rank ? Concat(" to ", max_rank) : "", ", but has rank ", rank);
}

}  // namespace kiln::client
