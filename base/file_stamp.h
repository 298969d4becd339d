#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

namespace kiln {

// This is what tells one version of a file from the next without reading it. No program can set the
// change time, so restoring the size and modification time does not hide an edit.
struct FileStamp {
  FileStamp() = default;
  explicit FileStamp(const struct stat& status);
  // Returns all zeros if there is no such file.
  static FileStamp Of(const std::string& path);

  // File times are coarse: until a file has settled, it can change and keep its stamp.
  bool Settled() const;

  bool operator==(const FileStamp&) const = default;

  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;
};

// Returns a time that no earlier change of a local file is stamped after, and every later one is.
// It waits for a tick of the kernel's clock, which is a few milliseconds.
int64_t FenceFileTimes();

}  // namespace kiln
