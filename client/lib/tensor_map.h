#pragma once

#include <array>
#include <cstdint>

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

}  // namespace kiln::client
