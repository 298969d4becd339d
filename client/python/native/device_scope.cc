#include "client/python/native/device_scope.h"

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace kiln::python {
namespace {

struct ContextApi {
  template <typename Function>
  Function* Find(const char* name) {
    void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
    complete = complete && symbol != nullptr;
    return reinterpret_cast<Function*>(symbol);
  }

  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  bool complete = true;
  CUresult (*init)(unsigned) = Find<CUresult(unsigned)>("cuInit");
  CUresult (*current_device)(CUdevice*) = Find<CUresult(CUdevice*)>("cuCtxGetDevice");
  CUresult (*retain)(CUcontext*,
                     CUdevice) = Find<CUresult(CUcontext*, CUdevice)>("cuDevicePrimaryCtxRetain");
  CUresult (*push)(CUcontext) = Find<CUresult(CUcontext)>("cuCtxPushCurrent_v2");
  CUresult (*pop)(CUcontext*) = Find<CUresult(CUcontext*)>("cuCtxPopCurrent_v2");
};

const ContextApi& Contexts() {
  static const ContextApi kApi;
  return kApi;
}

// Null on failure. Never released: were ours the last reference, loaded kernels would go with it.
CUcontext PrimaryContext(int ordinal) {
  static std::array<std::atomic<CUcontext>, 256> retained;
  if (static_cast<size_t>(ordinal) >= retained.size()) return nullptr;
  CUcontext context = retained[ordinal];
  if (context != nullptr) return context;
  if (Contexts().retain(&context, ordinal) != CUDA_SUCCESS) return nullptr;
  return retained[ordinal] = context;
}

}  // namespace

DeviceScope::DeviceScope(int ordinal) {
  const ContextApi& api = Contexts();
  if (!api.complete) return;
  CUdevice current = 0;
  if (api.current_device(&current) == CUDA_SUCCESS && (current == ordinal || ordinal < 0)) return;
  if (api.init(0) != CUDA_SUCCESS) return;
  CUcontext context = PrimaryContext(std::max(ordinal, 0));
  pushed_ = context != nullptr && api.push(context) == CUDA_SUCCESS;
  failed_ = !pushed_;
}

DeviceScope::~DeviceScope() {
  CUcontext popped = nullptr;
  if (pushed_) Contexts().pop(&popped);
}

}  // namespace kiln::python
