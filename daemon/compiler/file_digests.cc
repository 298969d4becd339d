#include "daemon/compiler/file_digests.h"

#include <iomanip>
#include <sstream>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/status_macros.h"

namespace kiln::compiler {

// The memo is a line with the digest of the rest, then a line for each file.
FileDigests::FileDigests(std::string memo_path) : memo_path_(std::move(memo_path)) {
  const std::pair<std::string, std::string> memo =
      absl::StrSplit(ReadFile(memo_path_).value_or(""), absl::MaxSplits('\n', 1));
  if (memo.first != Sha256Hex(memo.second)) return;
  std::istringstream lines(memo.second);
  std::string path;
  Entry entry;
  while (lines >> std::quoted(path) >> entry.digest >> entry.stamp.inode >> entry.stamp.size >>
         entry.stamp.modified_ns >> entry.stamp.changed_ns) {
    entries_[path] = entry;
  }
}

absl::StatusOr<std::string> FileDigests::Digest(const std::string& path, const FileStamp& stamp) {
  {
    const std::lock_guard lock(mutex_);
    const auto known = entries_.find(path);
    if (known != entries_.end() && known->second.stamp == stamp) return known->second.digest;
  }
  const bool settled = stamp.Settled();
  KILN_ASSIGN_OR_RETURN(std::string digest, Sha256OfFile(path));
  if (settled) {
    const std::lock_guard lock(mutex_);
    entries_[path] = {stamp, digest};
    unsaved_ = true;
  }
  return digest;
}

void FileDigests::Save() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(unsaved_, false)) return;
  std::ostringstream lines;
  for (const auto& [path, entry] : entries_) {
    lines << std::quoted(path) << ' ' << entry.digest << ' ' << entry.stamp.inode << ' '
          << entry.stamp.size << ' ' << entry.stamp.modified_ns << ' ' << entry.stamp.changed_ns
          << '\n';
  }
  WriteFile(memo_path_, Sha256Hex(lines.str()) + "\n" + lines.str()).IgnoreError();
}

}  // namespace kiln::compiler
