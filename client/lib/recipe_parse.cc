#include <algorithm>

#include "client/lib/recipe.h"
#include "client/lib/tensor.h"

namespace kiln::client {
namespace {

constexpr size_t kMaxOperands = 64;
// The strictest alignment that a kernel's struct has: CUtensorMap's since CUDA 13.
constexpr size_t kMaxStructAlignment = 128;

constexpr size_t RoundUp(size_t bytes, size_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

template <typename... Pieces>
Status NeedsNewerClient(const Pieces&... what) {
  return Error(KILN_UNSUPPORTED, "the recipe needs ", what...,
               ", which libkiln " KILN_VERSION " lacks: upgrade it");
}

}  // namespace

Status Recipe::Parse(const Kiln__V1__Recipe& recipe) {
  // The first version of the format has no named features.
  if (recipe.n_required_features > 0) {
    return NeedsNewerClient("the feature \"", recipe.required_features[0], "\"");
  }
  if (recipe.n_operands > kMaxOperands) return NeedsNewerClient(recipe.n_operands, " operands");
  for (const auto* operand : std::span(recipe.operands, recipe.n_operands)) {
    KILN_TRY(ParseOperand(*operand));
  }
  KILN_TRY(program_.Compile({recipe.expressions, recipe.n_expressions}, operands_.size()));
  for (const auto* precondition : std::span(recipe.preconditions, recipe.n_preconditions)) {
    KILN_TRY(ParsePrecondition(*precondition));
  }
  KILN_TRY(program_.FindSlot(recipe.grid_blocks, grid_blocks_));
  KILN_TRY(program_.FindSlot(recipe.cluster_blocks, cluster_blocks_));
  block_threads_ = recipe.block_threads;
  shared_bytes_ = recipe.shared_memory_bytes;
  supports_pdl_ = recipe.supports_pdl != 0;
  for (const auto* parameter : std::span(recipe.parameters, recipe.n_parameters)) {
    KILN_TRY(ParseParameter(*parameter));
  }
  if (argument_bytes_ > kMaxArgumentBytes) {
    return NeedsNewerClient(argument_bytes_, " bytes of parameters");
  }
  return {};
}

Status Recipe::ParseOperand(const Kiln__V1__Operand& operand) {
  // ElementType and kiln_dtype have the same numbers.
  if (DtypeBytes(operand.type) == 0) return NeedsNewerClient("element type ", operand.type);
  if (operand.min_rank > KILN_MAX_RANK) return NeedsNewerClient("rank ", operand.min_rank);
  operands_.push_back({operand.name, operand.type, static_cast<int>(operand.min_rank),
                       static_cast<int>(std::min<uint32_t>(operand.max_rank, KILN_MAX_RANK))});
  return {};
}

Status Recipe::ParsePrecondition(const Kiln__V1__Precondition& precondition) {
  KILN_TRY(program_.FindSlot(precondition.holds, conditions_.emplace_back()));
  complaints_.push_back({precondition.message, std::vector<Slot>(precondition.n_shown)});
  return FindSlots(precondition.shown, precondition.n_shown, complaints_.back().shown.data());
}

Status Recipe::ParseParameter(const Kiln__V1__Parameter& parameter) {
  switch (parameter.kind_case) {
    case KILN__V1__PARAMETER__KIND_POINTER:
      return ParseScalar(parameter.pointer, sizeof(uint64_t));
    case KILN__V1__PARAMETER__KIND_SCALAR32:
      return ParseScalar(parameter.scalar32, sizeof(uint32_t));
    case KILN__V1__PARAMETER__KIND_SCALAR64:
      return ParseScalar(parameter.scalar64, sizeof(uint64_t));
    case KILN__V1__PARAMETER__KIND_TENSOR_MAP:
      return ParseTensorMap(*parameter.tensor_map);
    default:
      return NeedsNewerClient("a new kind of parameter");
  }
}

Status Recipe::ParseScalar(uint32_t value, size_t bytes) {
  scalars_.push_back({AddField(bytes, bytes), bytes});
  return program_.FindSlot(value, scalars_.back().value);
}

Status Recipe::ParseTensorMap(const Kiln__V1__TensorMap& map) {
  if (map.n_box != map.n_extents || map.n_stride_bytes + 1 != map.n_extents) {
    return Error(KILN_INTERNAL, "a tensor map of the recipe has ", map.n_extents, " extents, ",
                 map.n_stride_bytes, " strides and a box of rank ", map.n_box);
  }
  TensorMap& parsed = tensor_maps_.emplace_back();
  parsed.last = std::make_unique<LastTensorMap>();
  parsed.offset = AddField(sizeof(CUtensorMap), kTensorMapAlignment);
  const Status format =
      parsed.format.Set(map.type, map.n_box, map.box, map.swizzle_bytes, map.l2_promotion_bytes);
  if (!format.ok()) return Error(KILN_UNSUPPORTED, "in the recipe, ", format.message());
  if (map.round_to_tf32 != 0 && map.type == KILN__V1__ELEMENT_TYPE__ELEMENT_TYPE_FP32)
    parsed.format.RoundToTf32();
  KILN_TRY(program_.FindSlot(map.address, parsed.address));
  KILN_TRY(FindSlots(map.extents, map.n_extents, parsed.extents.data()));
  return FindSlots(map.stride_bytes, map.n_stride_bytes, parsed.stride_bytes.data());
}

Status Recipe::FindSlots(const uint32_t* values, size_t count, Slot* slots) const {
  for (size_t i = 0; i < count; ++i) KILN_TRY(program_.FindSlot(values[i], slots[i]));
  return {};
}

size_t Recipe::AddField(size_t bytes, size_t alignment) {
  const size_t offset = RoundUp(argument_bytes_, alignment);
  argument_bytes_ = offset + bytes;
  return offset;
}

size_t Recipe::PaddedArgumentBytes() const { return RoundUp(argument_bytes_, kMaxStructAlignment); }

}  // namespace kiln::client
