#include "client/python/native/device_scope.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace kiln::python {
namespace {

// Returns null on failure. The context is never released: were ours the last reference, loaded
// kernels would go with it.
CUcontext PrimaryContext(const client::Driver& driver, int ordinal) {
  static std::array<std::atomic<CUcontext>, 256> retained;
  if (static_cast<size_t>(ordinal) >= retained.size()) return nullptr;
  CUcontext context = retained[ordinal];
  if (context != nullptr) return context;
  if (driver.cuDevicePrimaryCtxRetain(&context, ordinal) != CUDA_SUCCESS) return nullptr;
  return retained[ordinal] = context;
}

}  // namespace

DeviceScope::DeviceScope(int ordinal) {
  if (!client::Driver::Open(&driver_).ok()) return;
  CUdevice current = 0;
  if (driver_->cuCtxGetDevice(&current) == CUDA_SUCCESS && (current == ordinal || ordinal < 0))
    return;
  if (driver_->cuInit(0) != CUDA_SUCCESS) return;
  CUcontext context = PrimaryContext(*driver_, std::max(ordinal, 0));
  pushed_ = context != nullptr && driver_->cuCtxPushCurrent(context) == CUDA_SUCCESS;
  failed_ = !pushed_;
}

DeviceScope::~DeviceScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver_->cuCtxPopCurrent(&popped);
}

}  // namespace kiln::python
