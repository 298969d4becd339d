#include "client/lib/modules.h"
#include "base/cuda_version.h"

namespace kiln::client {
namespace {

// While any thread captures a graph in the default mode, the driver may refuse calls that it
// cannot record, and spoil the capture. Loading a kernel is no part of the graph, so is exempt.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) { Exchange(); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { Exchange(); }

 private:
  void Exchange() { driver_.cuThreadExchangeStreamCaptureMode(&other_mode_); }

  const Driver& driver_;
  CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace

Status Modules::Load(const Kiln__V1__Artifact& artifact, CUmodule& module) {
  const Kiln__V1__ArtifactMetadata* metadata = artifact.metadata;
  // The driver takes no length, and would read past the end of a short cubin.
  if (metadata == nullptr || *metadata->cubin_sha256 == '\0' || artifact.cubin.len == 0 ||
      artifact.cubin.len != static_cast<size_t>(metadata->cubin_bytes)) {
    return Error(KILN_INTERNAL, "kilnd's reply lacks a whole cubin and its digest");
  }
  const std::lock_guard lock(mutex_);
  if (const auto found = by_digest_.find(metadata->cubin_sha256); found != by_digest_.end()) {
    module = found->second;
    return {};
  }
  const RelaxedCapture relaxed(driver_);
  const CUresult result = driver_.cuModuleLoadData(&module, artifact.cubin.data);
  if (result != CUDA_SUCCESS) return LoadFailure(result, *metadata);
  by_digest_.emplace(metadata->cubin_sha256, module);
  loads_.fetch_add(1, std::memory_order_relaxed);
  return {};
}

Status Modules::LoadFailure(CUresult result, const Kiln__V1__ArtifactMetadata& metadata) const {
  Status failure = driver_.Failure(result, Concat("cuModuleLoadData of ", metadata.label));
  if (metadata.toolkit_version <= device_.driver_version) return failure;
  return Error(KILN_UNSUPPORTED, failure.message(), ": it was compiled with CUDA ",
               CudaVersionName(metadata.toolkit_version), ", and this driver supports CUDA ",
               CudaVersionName(device_.driver_version));
}

Status Modules::GetFunction(CUmodule module, const char* entry, CUfunction& function) const {
  const RelaxedCapture relaxed(driver_);
  KILN_TRY_CUDA(driver_, cuModuleGetFunction, &function, module, entry);
  int static_bytes = 0;
  KILN_TRY_CUDA(driver_, cuFuncGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                function);
  KILN_TRY_CUDA(driver_, cuFuncSetAttribute, function,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                device_.max_shared_bytes - static_bytes);
  if (device_.IsHopperOrLater()) {
    // If this GPU refuses, only a launch with more than eight blocks in a cluster need fail.
    driver_.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  }
  return {};
}

Status Modules::LargestCluster(CUfunction function, unsigned threads, unsigned shared_bytes,
                               int& blocks) const {
  blocks = 1;
  if (!device_.IsHopperOrLater()) return {};
  const CUlaunchConfig config = {.gridDimX = 1,
                                 .gridDimY = 1,
                                 .gridDimZ = 1,
                                 .blockDimX = threads,
                                 .blockDimY = 1,
                                 .blockDimZ = 1,
                                 .sharedMemBytes = shared_bytes};
  const RelaxedCapture relaxed(driver_);
  KILN_TRY_CUDA(driver_, cuOccupancyMaxPotentialClusterSize, &blocks, function, &config);
  return {};
}

std::optional<size_t> Modules::FirstParameterBytes(CUfunction function) const {
  size_t offset = 0;
  size_t size = 0;
  if (driver_.cuFuncGetParamInfo == nullptr ||
      driver_.cuFuncGetParamInfo(function, 0, &offset, &size) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return size;
}

void Modules::Unload(ContextId context) {
  if (by_digest_.empty() || UnloadIfCurrent(context)) return;
  unsigned flags = 0;
  int active = 0;
  CUcontext previous = nullptr;
  CUcontext primary = nullptr;
  if (driver_.cuDevicePrimaryCtxGetState(device_.handle, &flags, &active) != CUDA_SUCCESS ||
      active == 0 || driver_.cuCtxGetCurrent(&previous) != CUDA_SUCCESS ||
      driver_.cuDevicePrimaryCtxRetain(&primary, device_.handle) != CUDA_SUCCESS) {
    return;
  }
  driver_.cuCtxSetCurrent(primary);
  UnloadIfCurrent(context);
  driver_.cuCtxSetCurrent(previous);
  driver_.cuDevicePrimaryCtxRelease_v2(device_.handle);
}

bool Modules::UnloadIfCurrent(ContextId context) {
  ContextId current = 0;
  if (driver_.cuCtxGetId(nullptr, &current) != CUDA_SUCCESS || current != context) return false;
  for (const auto& [digest, module] : by_digest_) driver_.cuModuleUnload(module);
  by_digest_.clear();
  return true;
}

}  // namespace kiln::client
