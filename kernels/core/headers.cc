#include "kernels/core/headers.h"

#include <array>

namespace kiln::kernels {

std::span<const Header> DeviceHeaders() {
  static const std::array kHeaders = {
#include "device_headers.inc"
  };
  return kHeaders;
}

}  // namespace kiln::kernels
