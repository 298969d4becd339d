#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "base/file_stamp.h"

namespace kiln::compiler {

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
