#include "client/lib/small_tensor_maps.h"

#include "client/lib/tensor.h"

namespace kiln::client {
namespace {

// Bit 85 of the map, in its second word.
constexpr uint64_t kLargeMark = uint64_t{1} << 21;

}  // namespace

bool IsWronglyMarkedLarge(const kiln_tensor& tensor, const kiln_tensor_map& map) {
  constexpr int64_t kLargeTensorBytes = 128 << 10;
  __int128_t span = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    span += static_cast<__int128_t>(Extent(tensor, axis) - 1) * Stride(tensor, axis);
  }
  return (map.opaque[1] & kLargeMark) != 0 && span * DtypeBytes(tensor.dtype) < kLargeTensorBytes;
}

void ClearLargeMark(const Device& device, kiln_tensor_map& map) {
  constexpr int kBlackwell = 10;
  constexpr int kLastFaultyDriver = 13010;
  if (device.major >= kBlackwell && device.driver_version <= kLastFaultyDriver) {
    map.opaque[1] &= ~kLargeMark;
  }
}

}  // namespace kiln::client
