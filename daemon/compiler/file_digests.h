#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"

namespace kiln::compiler {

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

// Takes the SHA-256 of files, and reads each again only when its stamp changes. It is thread-safe.
class FileDigests {
 public:
  // Starts from what Save() left in `memo_path`, if anything.
  explicit FileDigests(std::string memo_path = "");

  // `stamp` is the file's current one.
  absl::StatusOr<std::string> Digest(const std::string& path, const FileStamp& stamp);

  // A memo that is lost or damaged costs only time, so this cannot fail.
  void Save();

 private:
  struct Entry {
    FileStamp stamp;
    std::string digest;
  };

  const std::string memo_path_;
  std::mutex mutex_;  // Guards the members below.
  std::unordered_map<std::string, Entry> entries_;
  bool unsaved_ = false;
};

}  // namespace kiln::compiler
