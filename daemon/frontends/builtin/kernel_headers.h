#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daemon/compiler/compiler.h"

namespace kiln::daemon {

// Holds the built-in kernels' headers. A kernel is given, and keyed by, only those that it
// includes, so a change to one family voids no other's cubins. It is thread-safe.
class KernelHeaders {
 public:
  struct Included {
    std::shared_ptr<const compiler::Headers> headers;
    std::string digest;
  };

  explicit KernelHeaders(compiler::Headers all) : all_(std::move(all)) {}

  // Follows every #include from `prefix` on, whatever condition it stands under.
  Included IncludedBy(const std::string& prefix);

 private:
  const compiler::Headers all_;
  absl::Mutex mutex_;
  std::map<std::string, Included> by_prefix_ ABSL_GUARDED_BY(mutex_);
};

// Returns the embedded device headers. A file under `overrides`, unless that is empty, replaces the
// header of the same name.
absl::StatusOr<compiler::Headers> LoadKernelHeaders(const std::string& overrides);

}  // namespace kiln::daemon
