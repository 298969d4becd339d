#pragma once

#include <cstdint>

// The part of DLPack's frozen 1.x ABI that Kiln reads. Distributions still package the 0.x header,
// which has neither FP8 nor the exchange table.
namespace kiln::python::dlpack {

inline constexpr uint32_t kMajorVersion = 1;

inline constexpr int32_t kCuda = 2;
inline constexpr int32_t kCudaManaged = 13;

inline constexpr uint8_t kInt = 0;
inline constexpr uint8_t kUnsigned = 1;
inline constexpr uint8_t kFloat = 2;
inline constexpr uint8_t kBfloat = 4;
inline constexpr uint8_t kFloat8E4m3fn = 10;

inline constexpr uint64_t kReadOnlyFlag = 1;

struct Tensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t type_code;
  uint8_t type_bits;
  uint16_t type_lanes;
  const int64_t* shape;
  const int64_t* strides;  // In elements. Null means row-major.
  uint64_t byte_offset;
};

// What a capsule named "dltensor_versioned" holds. One named "dltensor" begins with a Tensor.
struct VersionedTensor {
  uint32_t major_version;
  uint32_t minor_version;
  void* manager;
  void* deleter;
  uint64_t flags;
  Tensor tensor;
};

// What an array type's `__dlpack_c_exchange_api__` holds. Both functions return 0, or else set a
// Python error.
struct ExchangeTable {
  uint32_t major_version;
  uint32_t minor_version;
  const ExchangeTable* older;
  void* owning_conversions[3];
  int (*view)(void* array, Tensor* tensor);  // May be null.
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

}  // namespace kiln::python::dlpack
