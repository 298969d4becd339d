#include "client/lib/kernel_launch.h"

#include <cstring>

#include "client/lib/launch.h"

namespace kiln::client {
namespace {

// No kernel's struct is aligned more strictly than CUtensorMap is since CUDA 13.
constexpr size_t kMaxStructAlignment = 128;

constexpr size_t RoundUp(size_t bytes, size_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

}  // namespace

Status KernelLaunch::Parse(const Kiln__V1__Recipe& recipe, const Program& program) {
  entry_ = recipe.entry;
  KILN_TRY(program.FindSlot(recipe.grid_blocks, grid_blocks_));
  KILN_TRY(program.FindSlot(recipe.cluster_blocks, cluster_blocks_));
  block_threads_ = recipe.block_threads;
  shared_bytes_ = recipe.shared_memory_bytes;
  supports_pdl_ = recipe.supports_pdl != 0;
  for (const auto* parameter : std::span(recipe.parameters, recipe.n_parameters)) {
    KILN_TRY(ParseParameter(*parameter, program));
  }
  if (argument_bytes_ > kMaxArgumentBytes) {
    return NeedsNewerClient(argument_bytes_, " bytes of parameters");
  }
  return {};
}

Status KernelLaunch::ParseParameter(const Kiln__V1__Parameter& parameter, const Program& program) {
  const auto add_scalar = [&](uint32_t value, size_t bytes) {
    scalars_.push_back({AddField(bytes, bytes), bytes});
    return program.FindSlot(value, scalars_.back().value);
  };
  switch (parameter.kind_case) {
    case KILN__V1__PARAMETER__KIND_POINTER:
      return add_scalar(parameter.pointer, sizeof(uint64_t));
    case KILN__V1__PARAMETER__KIND_SCALAR32:
      return add_scalar(parameter.scalar32, sizeof(uint32_t));
    case KILN__V1__PARAMETER__KIND_SCALAR64:
      return add_scalar(parameter.scalar64, sizeof(uint64_t));
    case KILN__V1__PARAMETER__KIND_TENSOR_MAP:
      return ParseTensorMap(*parameter.tensor_map, program);
    default:
      return NeedsNewerClient("a new kind of parameter");
  }
}

Status KernelLaunch::ParseTensorMap(const Kiln__V1__TensorMap& map, const Program& program) {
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
  if (map.round_to_tf32 != 0 && map.type == KILN__V1__ELEMENT_TYPE__ELEMENT_TYPE_FP32) {
    parsed.format.RoundToTf32();
  }
  KILN_TRY(program.FindSlot(map.address, parsed.address));
  KILN_TRY(program.FindSlots({map.extents, map.n_extents}, parsed.extents.data()));
  return program.FindSlots({map.stride_bytes, map.n_stride_bytes}, parsed.stride_bytes.data());
}

size_t KernelLaunch::AddField(size_t bytes, size_t alignment) {
  const size_t offset = RoundUp(argument_bytes_, alignment);
  argument_bytes_ = offset + bytes;
  return offset;
}

size_t KernelLaunch::PaddedArgumentBytes() const {
  return RoundUp(argument_bytes_, kMaxStructAlignment);
}

Status KernelLaunch::Load(const Driver& driver, const Modules& modules, CUmodule module,
                          const char* usual_entry) {
  if (entry_.empty()) entry_ = usual_entry;
  KILN_TRY(modules.GetFunction(module, entry_.c_str(), function_));
  // With the largest carve-out, a second block or the next kernel can share the multiprocessor.
  KILN_TRY_CUDA(driver, cuFuncSetAttribute, function_,
                CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  const std::optional<size_t> bytes = modules.FirstParameterBytes(function_);
  if (bytes && !FitsArgumentOf(*bytes)) {
    return Error(KILN_INTERNAL, "the recipe of ", entry_, " packs a struct of ", argument_bytes_,
                 " bytes, but its kernel takes ", *bytes);
  }
  return modules.LargestCluster(function_, block_threads_, shared_bytes_, largest_cluster_);
}

Status KernelLaunch::CheckGrid(const Program::Values& values) const {
  const int64_t grid = values[grid_blocks_];
  const int64_t cluster = values[cluster_blocks_];
  if (cluster > 1 && cluster > largest_cluster_) {
    return Error(KILN_UNSUPPORTED, "this launch needs clusters of ", cluster,
                 " blocks, and the context's share of the GPU runs at most ", largest_cluster_,
                 ": set sm_count to the multiprocessors that it has");
  }
  if (grid < 0 || grid > std::numeric_limits<int32_t>::max() || (grid > 0 && cluster > grid)) {
    return Error(KILN_INVALID_ARGUMENT, "these operands need a grid of ", grid,
                 " blocks in clusters of ", cluster, ", which no GPU can launch");
  }
  return {};
}

Status KernelLaunch::Run(const Driver& driver, const Program::Values& values, void* stream,
                         bool pdl) const {
  const int64_t grid = values[grid_blocks_];
  const int64_t cluster = values[cluster_blocks_];
  if (grid == 0) return {};
  alignas(CUtensorMap) std::array<std::byte, kMaxArgumentBytes> argument;
  KILN_TRY(PackArgument(driver, values, argument.data()));
  const LaunchShape shape = {
      .grid = {static_cast<unsigned>(grid), 1, 1},
      .block = {block_threads_, 1, 1},
      .cluster = {cluster > 1 ? static_cast<unsigned>(cluster) : 1, 1, 1},
      .shared_bytes = shared_bytes_,
      .pdl = supports_pdl_ && pdl,
  };
  void* parameter = argument.data();
  return LaunchFunction(driver, function_, shape, stream, &parameter);
}

Status KernelLaunch::PackArgument(const Driver& driver, const Program::Values& values,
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
