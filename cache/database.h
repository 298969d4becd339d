#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cache/sqlite.h"

namespace kiln::cache {

// This is the one SQLite connection behind the store, the history and the profiles. It heals
// itself: a damaged file is set aside for an empty one, and one that cannot be opened (a full disk,
// a newer format) is left alone for a database in memory. It is thread-safe.
class Database {
 public:
  using Work = absl::FunctionRef<absl::Status(sql::Connection&)>;

  // The name of every file that it keeps starts with this. Only their owner can read them.
  static constexpr const char* kFileName = "store.db";

  // The caller makes sure that no other process uses `directory`. `vfs` lets tests inject faults.
  explicit Database(const std::string& directory, std::string vfs = "");

  // Runs `work` alone on the connection. A failure is counted and logged here.
  absl::Status Use(Work work);
  // Runs one statement that way, and visits its rows.
  absl::Status ForEach(const char* statement, sql::Values values,
                       absl::FunctionRef<void(const sql::Row&)> visit);
  // Does as Use in a transaction, which survives the process's death once this returns OK.
  absl::Status Transact(Work work);

  // Returns the time of a use, in microseconds since the epoch. It is later than every use so far,
  // even if the clock has been set back, so eviction always knows their order.
  int64_t Tick();
  // Moves the uses that lie in the future to just before now, in their order, so that they age.
  absl::Status RewindFutureUses();

  // Keeps the latest damaged record for a post-mortem, and counts the repair.
  void SetAside(const std::string& record);
  // Leaves no trace of deleted rows, once the log is emptied: it writes the whole database anew,
  // and deletes what was set aside. Deleting overwrites a row, but not the stray copies that SQLite
  // made while it moved rows between pages.
  absl::Status Scrub();

  // Moves all of the log into the database's own file, as closing it does.
  absl::Status Checkpoint();

  // Deleting rows takes disk space before it returns any, so a file beside the database keeps some
  // for that. Holding it is best effort.
  void HoldReserve() const;
  void ReleaseReserve() const;

  bool in_memory() const { return in_memory_; }
  // Returns why the database is in memory or its last transaction failed, or nothing if all is
  // well.
  std::string Problem();
  int64_t DiskBytes() const;
  int64_t repairs() const { return repairs_; }
  int64_t errors() const { return errors_; }

 private:
  absl::Status Connect(const std::string& path);
  absl::Status SetUp(sql::Connection& sql);
  void ConnectOrFallBack();
  void SetFileAside(const absl::Status& damage);
  absl::Status UseLocked(Work work);

  const std::string path_;
  const std::string vfs_;
  std::mutex mutex_;
  std::unique_ptr<sql::Connection> connection_ ABSL_GUARDED_BY(mutex_);
  uint64_t inode_ ABSL_GUARDED_BY(mutex_) = 0;  // It is that of the open file.
  std::string problem_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int64_t> last_tick_ = 0;
  std::atomic<bool> in_memory_ = false;
  std::atomic<int64_t> repairs_ = 0;
  std::atomic<int64_t> errors_ = 0;
};

}  // namespace kiln::cache
