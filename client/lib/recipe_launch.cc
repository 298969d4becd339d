#include <algorithm>
#include <cstring>
#include <limits>

#include "client/lib/launch.h"
#include "client/lib/recipe.h"
#include "client/lib/tensor.h"

namespace kiln::client {

Status Recipe::Launch(const Driver& driver, CUfunction function, Operands operands, void* stream,
                      uint32_t flags) const {
  KILN_TRY(CheckOperands(operands));
  Program::Values values;
  program_.Run(operands, (flags & KILN_LAUNCH_CONSTANT_WEIGHTS) != 0, values);
  KILN_TRY(CheckPreconditions(values));

  const int64_t grid = values[grid_blocks_];
  const int64_t cluster = values[cluster_blocks_];
  if (cluster > 1 && cluster > largest_cluster_) {
    return Error(KILN_UNSUPPORTED, "this launch needs clusters of ", cluster,
                 " blocks, and the context's share of the GPU runs at most ", largest_cluster_,
                 ": set sm_count to the multiprocessors that it has");
  }
  if (grid == 0 || (flags & KILN_LAUNCH_LOAD_ONLY) != 0) return {};
  if (grid < 0 || grid > std::numeric_limits<int32_t>::max() || cluster > grid) {
    return Error(KILN_INVALID_ARGUMENT, "these operands need a grid of ", grid,
                 " blocks in clusters of ", cluster, ", which no GPU can launch");
  }

  alignas(CUtensorMap) std::array<std::byte, kMaxArgumentBytes> argument;
  KILN_TRY(PackArgument(driver, values, argument.data()));
  const LaunchShape shape = {
      .grid = {static_cast<unsigned>(grid), 1, 1},
      .block = {block_threads_, 1, 1},
      .cluster = {cluster > 1 ? static_cast<unsigned>(cluster) : 1, 1, 1},
      .shared_bytes = shared_bytes_,
      .pdl = supports_pdl_ && (flags & KILN_LAUNCH_PDL) != 0,
  };
  void* parameter = argument.data();
  return LaunchFunction(driver, function, shape, stream, &parameter);
}

Status Recipe::CheckOperands(Operands operands) const {
  if (operands.size() != operands_.size()) {
    std::string names;
    for (const Operand& operand : operands_) names += (names.empty() ? "" : ", ") + operand.name;
    return Error(KILN_INVALID_ARGUMENT, "this problem takes ", operands_.size(), " operands (",
                 names, "), but got ", operands.size());
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand& expected = operands_[i];
    KILN_TRY(CheckTensor(expected.name, operands[i], expected.min_rank, expected.max_rank));
    if (operands[i]->dtype != expected.dtype) {
      return Error(KILN_INVALID_ARGUMENT, expected.name, " must be ", DtypeName(expected.dtype),
                   ", but is ", DtypeName(operands[i]->dtype));
    }
  }
  return {};
}

Status Recipe::CheckPreconditions(const Program::Values& values) const {
  const auto failed = std::find_if(conditions_.begin(), conditions_.end(),
                                   [&](Slot condition) { return values[condition] == 0; });
  if (failed == conditions_.end()) return {};
  const Complaint& complaint = complaints_[failed - conditions_.begin()];
  std::string message = complaint.message;
  for (const Slot shown : complaint.shown) {
    const size_t blank = message.find("{}");
    if (blank != std::string::npos) message.replace(blank, 2, std::to_string(values[shown]));
  }
  return {KILN_INVALID_ARGUMENT, message};
}

Status Recipe::PackArgument(const Driver& driver, const Program::Values& values,
                            std::byte* argument) const {
  std::memset(argument, 0, PaddedArgumentBytes());
  for (const Scalar& scalar : scalars_) {
    const int64_t wide = values[scalar.value];
    const auto narrow = static_cast<uint32_t>(wide);
    if (scalar.bytes == sizeof(wide)) {
      std::memcpy(argument + scalar.offset, &wide, sizeof(wide));
    } else {
      std::memcpy(argument + scalar.offset, &narrow, sizeof(narrow));
    }
  }
  for (const TensorMap& map : tensor_maps_) {
    LastTensorMap::Tensor tensor = {reinterpret_cast<void*>(values[map.address])};
    for (size_t axis = 0; axis < map.format.rank(); ++axis) {
      tensor.extents[axis] = values[map.extents[axis]];
      if (axis > 0) tensor.stride_bytes[axis - 1] = values[map.stride_bytes[axis - 1]];
    }
    KILN_TRY(map.last->Encode(driver, map.format, tensor, argument + map.offset));
  }
  return {};
}

}  // namespace kiln::client
