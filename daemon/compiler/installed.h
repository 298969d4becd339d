#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "daemon/compiler/tool.h"

namespace kiln::compiler {

// This is the best NVRTC, or the best NVCC, on this machine. It keeps to its choice until an
// upgrade changes that compiler's files, and goes on looking while it has none. It is thread-safe.
class Installed {
 public:
  Installed(Backend backend, Options options, FileDigests& digests)
      : backend_(backend), options_(std::move(options)), digests_(digests) {}

  // Fails with FailedPrecondition, naming what was found and what is needed, if none is usable.
  absl::StatusOr<std::shared_ptr<Tool>> Current();

 private:
  bool IsOutdated();
  absl::StatusOr<std::shared_ptr<Tool>> Choose();

  const Backend backend_;
  const Options options_;
  FileDigests& digests_;

  std::mutex mutex_;  // Guards the members below.
  absl::StatusOr<std::shared_ptr<Tool>> chosen_;
  Clock::time_point next_search_;
};

}  // namespace kiln::compiler
