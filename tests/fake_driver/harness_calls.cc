// Memory, graphs and events. Device memory is the host's, all work is done at once, and the clock
// gains a microsecond for each launch. KILN_FAKE_STALL=N holds up the host in the Nth launch of a
// graph, while the clock runs on.

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "tests/fake_driver/state.h"

struct CUgraph_st {
  uint64_t launches;
};

struct CUgraphExec_st {
  uint64_t launches;
};

struct CUevent_st {
  uint64_t launches_before = 0;
};

namespace kiln::fake {
namespace {

thread_local uint64_t launches_before_capture = 0;

void* HostPointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

CUresult CopyBytes(void* to, const void* from, size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
  return CUDA_SUCCESS;
}

template <typename T>
CUresult DeleteHandle(T* handle) {
  delete handle;
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  constexpr size_t kLargest = size_t{1} << 30;
  void* memory = nullptr;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > kLargest || posix_memalign(&memory, 256, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  std::free(HostPointer(address));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream /*stream*/) {
  return CopyBytes(HostPointer(to), from, bytes);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream /*stream*/) {
  return CopyBytes(to, HostPointer(from), bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream /*stream*/) {
  return CopyBytes(HostPointer(to), HostPointer(from), bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream /*stream*/) {
  std::memset(HostPointer(to), value, bytes);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream /*stream*/) { return CUDA_SUCCESS; }

CUresult cuStreamBeginCapture(CUstream /*stream*/, CUstreamCaptureMode /*mode*/) {
  launches_before_capture = Locked()->counts.launches;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream /*stream*/, CUgraph* graph) {
  *graph = new CUgraph_st{Locked()->counts.launches - launches_before_capture};
  return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(google-runtime-int): as cuda.h declares it.
CUresult cuGraphInstantiateWithFlags(CUgraphExec* exec, CUgraph graph,
                                     unsigned long long /*flags*/) {
  *exec = new CUgraphExec_st{graph->launches};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream /*stream*/) {
  static int count = 0;
  if (const char* stall = std::getenv("KILN_FAKE_STALL");
      stall != nullptr && ++count == std::stoi(stall)) {
    constexpr std::chrono::microseconds kStall(10'000);
    std::this_thread::sleep_for(kStall);
    Locked()->counts.launches += kStall.count();
  }
  Locked()->counts.launches += exec->launches;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return DeleteHandle(graph); }
CUresult cuGraphExecDestroy(CUgraphExec exec) { return DeleteHandle(exec); }
CUresult cuEventDestroy(CUevent event) { return DeleteHandle(event); }

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream /*stream*/) {
  event->launches_before = Locked()->counts.launches;
  return CUDA_SUCCESS;
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  *milliseconds = static_cast<float>(end->launches_before - start->launches_before) / 1000;
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace kiln::fake
