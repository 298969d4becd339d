#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cache/sqlite.h"

namespace kiln::cache {

// The one SQLite connection behind the store, the history and the profiles. It heals itself: a
// damaged file is set aside for an empty one, and one that cannot be opened (a full disk, a newer
// format) is left alone for a database in memory. Thread-safe.
class Database {
 public:
  using Work = absl::FunctionRef<absl::Status(sql::Connection&)>;

  // The caller makes sure that no other process uses `directory`. `vfs` lets tests inject faults.
  explicit Database(const std::string& directory, std::string vfs = "");

  // Runs `work` alone on the connection. A failure is counted and logged here.
  absl::Status Use(Work work);
  // The same in a transaction, which survives the process's death once this returns OK.
  absl::Status Transact(Work work);

  // Keeps the latest damaged record for a post-mortem, and counts the repair.
  void SetAside(const std::string& record);

  // Deleting rows takes disk space before it returns any, so a file beside the database keeps some
  // for that. Holding it is best effort.
  void HoldReserve() const;
  void ReleaseReserve() const;

  bool in_memory() const { return in_memory_; }
  // Why the database is in memory or its last transaction failed; empty if all is well.
  std::string Problem();
  int64_t DiskBytes() const;
  int64_t repairs() const { return repairs_; }
  int64_t errors() const { return errors_; }

 private:
  absl::Status Connect(const std::string& path);
  void ConnectOrFallBack();
  void SetFileAside(const absl::Status& damage);
  absl::Status UseLocked(Work work);

  const std::string path_;
  const std::string vfs_;
  std::mutex mutex_;
  std::unique_ptr<sql::Connection> connection_;
  uint64_t inode_ = 0;  // Of the file that `connection_` has open.
  std::string problem_;
  std::atomic<bool> in_memory_ = false;
  std::atomic<int64_t> repairs_ = 0;
  std::atomic<int64_t> errors_ = 0;
};

}  // namespace kiln::cache
