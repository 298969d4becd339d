#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "client/lib/device.h"
#include "client/lib/driver.h"
#include "kiln/v1/artifact.pb-c.h"

namespace kiln::client {

// The cubins loaded into one context, which must be current for every call but Unload.
class Modules {
 public:
  Modules(const Driver& driver, const Device& device) : driver_(driver), device_(device) {}

  // Loads the artifact's cubin unless it is there already. Waits for the GPU's queued work.
  Status Load(const Kiln__V1__Artifact& artifact, CUmodule& module);

  // The function may use all the shared memory and the largest cluster that the GPU has.
  Status GetFunction(CUmodule module, const char* entry, CUfunction& function) const;

  // The most blocks of this size that the context can run as one cluster. A share of a GPU, as MPS,
  // MIG and green contexts give, may hold fewer than the whole.
  Status LargestCluster(CUfunction function, unsigned threads, unsigned shared_bytes,
                        int& blocks) const;

  // Nothing if the driver is too old to tell. Asking for a parameter that the kernel lacks would
  // show as an error under compute-sanitizer.
  std::optional<size_t> FirstParameterBytes(CUfunction function) const;

  // Does nothing unless the context can be shown to be alive: a destroyed one took its modules
  // with it, and their handles dangle.
  void Unload(ContextId context);

  uint64_t loads() const { return loads_.load(std::memory_order_relaxed); }

 private:
  Status LoadFailure(CUresult result, const Kiln__V1__ArtifactMetadata& metadata) const;
  bool UnloadIfCurrent(ContextId context);

  const Driver& driver_;
  const Device& device_;
  std::mutex mutex_;  // This guards `by_digest_`.
  std::map<std::string, CUmodule> by_digest_;
  std::atomic<uint64_t> loads_ = 0;
};

}  // namespace kiln::client
