#include <algorithm>
#include <cstring>
#include <span>

#include "tests/fake_driver/state.h"

namespace kiln::fake {
namespace {

CUresult ReadAttributes(const CUlaunchConfig& config, FakeLaunch& launch) {
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (Capability() < 90) return CUDA_ERROR_NOT_SUPPORTED;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      std::memcpy(launch.cluster, &attribute.value.clusterDim, sizeof(launch.cluster));
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      launch.pdl = attribute.value.programmaticStreamSerializationAllowed;
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}

CUresult CheckLaunchShape(const FakeLaunch& launch, const CUfunc_st& function) {
  uint64_t threads = 1;
  uint64_t cluster_blocks = 1;
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] == 0) return CUDA_ERROR_INVALID_VALUE;
    const uint32_t cluster = std::max(launch.cluster[axis], 1U);
    if (launch.grid[axis] % cluster != 0) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    threads *= launch.block[axis];
    cluster_blocks *= cluster;
  }
  const uint64_t largest = std::min(function.large_clusters ? 16 : 8, LargestCluster());
  if (cluster_blocks > largest) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  const bool fits = threads >= 1 && threads <= 1024 &&
                    launch.shared_bytes <= static_cast<uint32_t>(function.max_dynamic_shared_bytes);
  return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

uint32_t ElementBytes(uint32_t type) {
  if (type == CU_TENSOR_MAP_DATA_TYPE_UINT8) return 1;
  if (type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16) return 2;
  return type == CU_TENSOR_MAP_DATA_TYPE_INT64 ? 8 : 4;
}

bool ObeysTmaRules(const FakeTensorMap& map) {
  const uint32_t inner_bytes = map.box[0] * ElementBytes(map.type);
  bool valid = map.address % 16 == 0 && inner_bytes % 16 == 0 &&
               (map.swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || inner_bytes <= 16U << map.swizzle);
  for (uint32_t axis = 0; axis < map.rank; ++axis) {
    valid &= map.extents[axis] >= 1 && map.extents[axis] <= uint64_t{1} << 32;
    valid &= map.box[axis] >= 1 && map.box[axis] <= 256;
  }
  for (const uint64_t stride : map.stride_bytes) valid &= stride % 16 == 0 && stride >> 40 == 0;
  return valid;
}

}  // namespace

extern "C" {

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** /*extra*/) {
  const Locked state;
  if (CurrentContextId() == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (function->module->context_id != CurrentContextId()) return CUDA_ERROR_INVALID_HANDLE;
  FakeLaunch launch = {
      .stream = config->hStream,
      .context_id = CurrentContextId(),
      .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
      .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
      .shared_bytes = config->sharedMemBytes,
      .carveout = function->carveout,
  };
  if (const CUresult error = ReadAttributes(*config, launch)) return error;
  if (const CUresult error = CheckLaunchShape(launch, *function)) return error;
  function->name.copy(launch.entry, sizeof(launch.entry) - 1);
  for (const KernelParameter& parameter : function->parameters) {
    launch.parameter_bytes = parameter.offset + parameter.size;
    if (launch.parameter_bytes > sizeof(launch.parameters)) return CUDA_ERROR_INVALID_VALUE;
    std::memcpy(launch.parameters + parameter.offset, *parameters++, parameter.size);
  }
  state->last_launch = launch;
  ++state->counts.launches;
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents,
                                const cuuint64_t* stride_bytes, const cuuint32_t* box,
                                const cuuint32_t* /*element_strides*/,
                                CUtensorMapInterleave /*interleave*/, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill /*fill*/) {
  if (reinterpret_cast<uintptr_t>(encoded) % 64 != 0 || rank < 1 || rank > 5) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  FakeTensorMap map = {.address = reinterpret_cast<uintptr_t>(address),
                       .rank = rank,
                       .type = type,
                       .swizzle = swizzle,
                       .l2_promotion = promotion};
  std::copy_n(extents, rank, map.extents);
  std::copy_n(stride_bytes, rank - 1, map.stride_bytes);
  std::copy_n(box, rank, map.box);
  if (!ObeysTmaRules(map)) return CUDA_ERROR_INVALID_VALUE;
  static_assert(sizeof(map) <= sizeof(*encoded));
  *encoded = {};
  std::memcpy(encoded, &map, sizeof(map));
  return CUDA_SUCCESS;
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* encoded, void* address) {
  FakeTensorMap map;
  std::memcpy(&map, encoded, sizeof(map));
  map.address = reinterpret_cast<uintptr_t>(address);
  if (reinterpret_cast<uintptr_t>(encoded) % 64 != 0 || !ObeysTmaRules(map)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  std::memcpy(encoded, &map, sizeof(map));
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace kiln::fake
