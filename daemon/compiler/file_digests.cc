#include "daemon/compiler/file_digests.h"

#include <chrono>
#include <iomanip>
#include <sstream>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/status_macros.h"

namespace kiln::compiler {
namespace {

int64_t Nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

}  // namespace

FileStamp::FileStamp(const struct stat& status)
    : inode(status.st_ino),
      size(status.st_size),
      modified_ns(Nanoseconds(status.st_mtim)),
      changed_ns(Nanoseconds(status.st_ctim)) {}

FileStamp FileStamp::Of(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? FileStamp(status) : FileStamp();
}

bool FileStamp::Settled() const {
  constexpr std::chrono::seconds kCoarsestFileTime(2);
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(changed_ns);
  // An edit made now cannot reproduce a time that lies well in the future, either.
  return std::chrono::abs(age) > kCoarsestFileTime;
}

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
  Sha256 hash;
  KILN_RETURN_IF_ERROR(ReadPieces(path, [&](absl::string_view piece) {
    hash.Add(piece);
    return true;
  }));
  std::string digest = hash.Finish();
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
