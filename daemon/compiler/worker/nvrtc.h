#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/compiler/worker.pb.h"

namespace kiln::compiler {

// This is NVRTC, loaded into this process for good. It takes over signal handlers and can crash on
// a bad source, so the daemon itself never makes one.
class Nvrtc {
 public:
  static absl::StatusOr<std::unique_ptr<Nvrtc>> Load(const std::string& library);
  ~Nvrtc();

  int version() const { return version_; }
  // Returns nothing if NVRTC works without one that we can find.
  const std::string& builtins_library() const { return builtins_library_; }

  // Does once what each fork would otherwise do for itself, and fixes the address of the heap for
  // precompiled headers so that forks can share them.
  void PrepareToFork(const std::string& scratch_directory, int64_t pch_heap_bytes);
  // The heap is mapped but untouched until a compile with a precompiled header allocates from it.
  int64_t pch_heap_bytes() const { return pch_heap_bytes_; }

  wire::Result Compile(const wire::NvrtcProgram& program) const;

 private:
  struct Api;

  Nvrtc();

  std::unique_ptr<Api> api_;
  int version_ = 0;
  int64_t pch_heap_bytes_ = 0;
  std::string builtins_library_;
};

}  // namespace kiln::compiler
