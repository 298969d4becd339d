#include "client/lib/tensor_map.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <utility>

namespace kiln::client {
namespace {

template <typename Enum>
Status Choose(const char* what, uint32_t key,
              std::initializer_list<std::pair<uint32_t, Enum>> choices, Enum& chosen) {
  std::string valid;
  for (const auto& [candidate, value] : choices) {
    chosen = value;
    if (candidate == key) return {};
    valid += Concat(valid.empty() ? "" : ", ", candidate);
  }
  return Error(KILN_INVALID_ARGUMENT, "a tensor map's ", what, " must be one of ", valid,
               ", but is ", key);
}

template <typename Number>
std::string ListOf(const Number* numbers, size_t count) {
  std::string list;
  for (size_t i = 0; i < count; ++i) list += Concat(i == 0 ? "" : ", ", numbers[i]);
  return "[" + list + "]";
}

}  // namespace

Status TensorMapFormat::Set(int32_t dtype, size_t rank, const uint32_t* box, uint32_t swizzle_bytes,
                            uint32_t l2_promotion_bytes) {
  if (rank < 1 || rank > kMaxTensorMapRank) {
    return Error(KILN_INVALID_ARGUMENT, "a tensor map cannot have rank ", rank);
  }
  rank_ = static_cast<cuuint32_t>(rank);
  std::copy_n(box, rank, box_.begin());
  KILN_TRY(Choose("dtype", dtype,
                  {{KILN_FP8_E4M3, CU_TENSOR_MAP_DATA_TYPE_UINT8},
                   {KILN_BF16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16},
                   {KILN_FP32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32},
                   {KILN_INT32, CU_TENSOR_MAP_DATA_TYPE_INT32},
                   {KILN_INT64, CU_TENSOR_MAP_DATA_TYPE_INT64},
                   {KILN_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT8}},
                  type_));
  KILN_TRY(Choose("swizzle", swizzle_bytes,
                  {{0, CU_TENSOR_MAP_SWIZZLE_NONE},
                   {32, CU_TENSOR_MAP_SWIZZLE_32B},
                   {64, CU_TENSOR_MAP_SWIZZLE_64B},
                   {128, CU_TENSOR_MAP_SWIZZLE_128B}},
                  swizzle_));
  return Choose("L2 promotion", l2_promotion_bytes,
                {{0, CU_TENSOR_MAP_L2_PROMOTION_NONE},
                 {64, CU_TENSOR_MAP_L2_PROMOTION_L2_64B},
                 {128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B},
                 {256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B}},
                promotion_);
}

Status TensorMapFormat::Encode(const Driver& driver, void* address, const cuuint64_t* extents,
                               const cuuint64_t* stride_bytes, void* map) const {
  static constexpr std::array<cuuint32_t, kMaxTensorMapRank> kUnitStrides = {1, 1, 1, 1, 1};
  CUtensorMap encoded;
  const CUresult result = driver.cuTensorMapEncodeTiled(
      &encoded, type_, rank_, address, extents, stride_bytes, box_.data(), kUnitStrides.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_, promotion_, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    return driver.Failure(
        result, Concat("cuTensorMapEncodeTiled of extents ", ListOf(extents, rank_),
                       ", byte strides ", ListOf(stride_bytes, rank_ - 1), " and box ",
                       ListOf(box_.data(), rank_), " (innermost first) at ",
                       reinterpret_cast<uintptr_t>(address) % 16, " bytes past a multiple of 16"));
  }
  std::memcpy(map, &encoded, sizeof(encoded));
  return {};
}

Status LastTensorMap::Encode(const Driver& driver, const TensorMapFormat& format,
                             const Tensor& tensor, void* map) {
  const auto encode = [&](void* to) {
    return format.Encode(driver, tensor.address, tensor.extents.data(), tensor.stride_bytes.data(),
                         to);
  };
  if (in_use_.test_and_set(std::memory_order_acquire)) return encode(map);
  Status status = Reuse(driver, tensor) ? Status() : encode(&map_);
  if (status.ok()) {
    tensor_ = tensor;
    std::memcpy(map, &map_, sizeof(map_));
  }
  in_use_.clear(std::memory_order_release);
  return status;
}

bool LastTensorMap::Reuse(const Driver& driver, const Tensor& tensor) {
  return tensor_ && tensor_->extents == tensor.extents &&
         tensor_->stride_bytes == tensor.stride_bytes &&
         (tensor_->address == tensor.address ||
          driver.cuTensorMapReplaceAddress(&map_, tensor.address) == CUDA_SUCCESS);
}

}  // namespace kiln::client
