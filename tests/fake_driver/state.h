#pragma once

#include <cuda.h>

#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tests/fake_driver/cubin.h"
#include "tests/fake_driver/fake_driver.h"

// cuda.h leaves the types behind its handles for the driver to define.
struct CUctx_st {
  CUdevice device = 0;
  uint64_t id = 0;  // 0 once destroyed.
  int retains = 0;  // Of a primary context.
};

struct CUstream_st {
  CUcontext context = nullptr;
};

struct CUfunc_st {
  CUmodule module = nullptr;
  std::string name;
  std::vector<kiln::fake::KernelParameter> parameters;
  int max_dynamic_shared_bytes = 48 << 10;
  int carveout = -1;
  bool large_clusters = false;
};

struct CUmod_st {
  uint64_t context_id = 0;  // 0 once unloaded.
  std::map<std::string, CUfunc_st> functions;
};

namespace kiln::fake {

// Nothing is ever freed, so a stale handle is an error that a test can see.
struct State {
  bool initialised = false;
  uint64_t last_context_id = 0;
  std::map<CUdevice, CUctx_st> primary_contexts;
  std::list<CUctx_st> contexts;
  std::list<CUstream_st> streams;
  std::list<CUmod_st> modules;
  const void* placed_address = nullptr;
  int placed_device = 0;
  CUresult next_load_result = CUDA_SUCCESS;
  FakeCounts counts{};
  FakeLaunch last_launch{};
};

// Holds the driver's one lock while it lives.
class Locked {
 public:
  Locked();
  State* operator->() const;

 private:
  std::lock_guard<std::mutex> lock_;
};

// 0 if this thread has no live context. Requires the lock.
uint64_t CurrentContextId();

int Capability();
int LargestCluster();
int MaxSharedBytes();

}  // namespace kiln::fake
