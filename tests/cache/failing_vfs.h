#pragma once

#include <cstdint>

namespace kiln::cache {

// SQLite's own file layer, but for the reads, writes, syncs and truncations that it is told to
// fail. One exists at a time, on one thread.
class FailingVfs {
 public:
  static constexpr const char* kName = "failing";

  enum class Fault {
    kOneError,  // The Nth operation fails.
    kDeadDisk,  // So does every later one, as if the process had died there.
    kFullDisk,  // From the Nth on, writes stop halfway for lack of space.
  };

  FailingVfs(Fault fault, int64_t nth);
  FailingVfs(const FailingVfs&) = delete;
  FailingVfs& operator=(const FailingVfs&) = delete;
  ~FailingVfs();

  // Whether as many as N operations have come.
  static bool Reached();
};

}  // namespace kiln::cache
