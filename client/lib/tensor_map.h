#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "client/lib/driver.h"

namespace kiln::client {

inline constexpr size_t kMaxTensorMapRank = 5;
inline constexpr size_t kTensorMapAlignment = 64;

// The part of a TMA descriptor that does not depend on the tensor. Axes are innermost first.
class TensorMapFormat {
 public:
  // Refusals have the code KILN_INVALID_ARGUMENT.
  Status Set(int32_t dtype, size_t rank, const uint32_t* box, uint32_t swizzle_bytes,
             uint32_t l2_promotion_bytes);

  // Makes loads through a map of fp32 round to the nearest TF32.
  void RoundToTf32() { type_ = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32; }

  size_t rank() const { return rank_; }

  // Writes a CUtensorMap to `map`, which need not be aligned. `stride_bytes` leaves out the
  // innermost axis.
  Status Encode(const Driver& driver, void* address, const cuuint64_t* extents,
                const cuuint64_t* stride_bytes, void* map) const;

 private:
  CUtensorMapDataType type_{};
  cuuint32_t rank_ = 0;
  std::array<cuuint32_t, kMaxTensorMapRank> box_{};
  CUtensorMapSwizzle swizzle_{};
  CUtensorMapL2promotion promotion_{};
};

// The last map encoded in one format. From layer to layer only a tensor's address changes, which
// costs less to replace than the map does to encode. A thread that finds it in use encodes its own
// rather than wait.
class LastTensorMap {
 public:
  struct Tensor {
    void* address;
    std::array<cuuint64_t, kMaxTensorMapRank> extents;
    std::array<cuuint64_t, kMaxTensorMapRank> stride_bytes;
  };

  // As format.Encode. `format` must always be the same.
  Status Encode(const Driver& driver, const TensorMapFormat& format, const Tensor& tensor,
                void* map);

 private:
  // Whether the last map describes `tensor`, given its address.
  bool Reuse(const Driver& driver, const Tensor& tensor);

  CUtensorMap map_{};
  std::optional<Tensor> tensor_;
  std::atomic_flag in_use_;
};

}  // namespace kiln::client
