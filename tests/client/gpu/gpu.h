// The real driver, for tests and benchmarks that must still start where there is none.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "kiln/kiln.hpp"

// KILN_CU(cuMemAlloc, &address, bytes) calls the driver and throws on an error. The second macro
// sees the name after cuda.h has added its version.
#define KILN_CU(function, ...) KILN_CU_VERSIONED(function, __VA_ARGS__)
#define KILN_CU_VERSIONED(function, ...) \
  ::kiln::testing::CheckCu(              \
      #function, ::kiln::testing::DriverFunction<decltype(function)>(#function)(__VA_ARGS__))

namespace kiln::testing {

template <typename Function>
Function* DriverFunction(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(std::string("no NVIDIA driver has ") + name);
  return reinterpret_cast<Function*>(function);
}

inline void CheckCu(const char* call, CUresult result) {
  if (result != CUDA_SUCCESS) {
    throw std::runtime_error(std::string(call) + " failed with error " + std::to_string(result));
  }
}

// A new context on device 0, current for this scope, and a stream. All that is made in it goes
// with it.
class ScopedContext {
 public:
  ScopedContext() {
    KILN_CU(cuInit, 0);
#if CUDA_VERSION >= 13000
    KILN_CU(cuCtxCreate, &context_, nullptr, 0, 0);
#else
    KILN_CU(cuCtxCreate, &context_, 0, 0);
#endif
    KILN_CU(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext() { DriverFunction<decltype(cuCtxDestroy)>("cuCtxDestroy_v2")(context_); }

  CUcontext get() const { return context_; }
  CUstream stream() const { return stream_; }

  LaunchOptions OnStream(uint32_t flags = 0) const {
    LaunchOptions options;
    options.stream = stream_;
    options.flags = flags;
    return options;
  }

  template <typename Element>
  Element* Upload(const std::vector<Element>& values) const {
    CUdeviceptr address = 0;
    KILN_CU(cuMemAlloc, &address, values.size() * sizeof(Element));
    KILN_CU(cuMemcpyHtoDAsync, address, values.data(), values.size() * sizeof(Element), stream_);
    KILN_CU(cuStreamSynchronize, stream_);
    return reinterpret_cast<Element*>(address);
  }

  template <typename Element>
  std::vector<Element> Download(const void* data, size_t count) const {
    std::vector<Element> values(count);
    KILN_CU(cuMemcpyDtoHAsync, values.data(), reinterpret_cast<CUdeviceptr>(data),
            count * sizeof(Element), stream_);
    KILN_CU(cuStreamSynchronize, stream_);
    return values;
  }

  template <typename Work>
  CUgraph Capture(Work work) const {
    CUgraph graph = nullptr;
    KILN_CU(cuStreamBeginCapture, stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
    work();
    KILN_CU(cuStreamEndCapture, stream_, &graph);
    return graph;
  }

 private:
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
};

}  // namespace kiln::testing
