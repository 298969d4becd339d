#include "client/lib/driver.h"

#include <dlfcn.h>

#include <atomic>
#include <memory>

namespace kiln::client {
namespace {

void* OpenLibcuda() { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL); }

template <typename Function>
bool Resolve(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

Status ResolveDriver(Driver& driver) {
  void* library = OpenLibcuda();
  if (library == nullptr) {
    return Error(KILN_UNSUPPORTED, "no NVIDIA driver is installed: ", dlerror());
  }
  const char* missing = nullptr;
#define KILN_RESOLVE(name) \
  if (!Resolve(library, #name, driver.name)) missing = #name;
  KILN_DRIVER_FUNCTIONS(KILN_RESOLVE)
#undef KILN_RESOLVE
  if (missing != nullptr) {
    return Error(KILN_UNSUPPORTED, "the NVIDIA driver lacks ", missing,
                 ": Kiln needs a driver for CUDA 12.0 or later");
  }
  Resolve(library, "cuFuncGetParamInfo", driver.cuFuncGetParamInfo);
  return {};
}

}  // namespace

Status Driver::Open(const Driver** driver) {
  // Threads race rather than lock, since a lock held during fork() stays held in the child.
  static std::atomic<const Driver*> opened = nullptr;
  *driver = opened.load(std::memory_order_acquire);
  if (*driver != nullptr) return {};
  auto fresh = std::make_unique<Driver>();
  KILN_TRY(ResolveDriver(*fresh));
  if (opened.compare_exchange_strong(*driver, fresh.get())) *driver = fresh.release();
  return {};
}

bool Driver::IsInstalled() { return OpenLibcuda() != nullptr; }

Status Driver::Failure(CUresult result, std::string_view call) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      cuGetErrorString(result, &meaning) != CUDA_SUCCESS) {
    return Error(KILN_CUDA_ERROR, call, " failed with CUDA error ", result);
  }
  return Error(KILN_CUDA_ERROR, call, " failed: ", name, " (", meaning, ")");
}

}  // namespace kiln::client
