#include "cache/database.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "base/unique_fd.h"
#include "cache/schema.h"

namespace kiln::cache {
namespace {

// It holds a full log, and one batch of evictions on top.
constexpr off_t kReserveBytes = 8 << 20;

constexpr const char* kPragmas = R"sql(
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  PRAGMA journal_size_limit = 4194304;
  PRAGMA temp_store = MEMORY;
  PRAGMA cell_size_check = ON;
  PRAGMA secure_delete = ON;
)sql";

UniqueFd OpenPrivateFile(const std::string& path, int flags = 0) {
  return UniqueFd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600));
}

// SQLite's catch-all error is damage only if the tables are not what Kiln made.
absl::Status Diagnose(sql::Connection& sql, absl::Status status) {
  if (absl::IsUnknown(status) && SchemaIsDamaged(sql)) return absl::DataLossError(status.message());
  return status;
}

// Returns 0 if there is no such file.
uint64_t InodeOf(const std::string& path) {
  struct stat about {};
  return stat(path.c_str(), &about) == 0 ? about.st_ino : 0;
}

}  // namespace

Database::Database(const std::string& directory, std::string vfs)
    : path_(directory + "/" + kFileName), vfs_(std::move(vfs)) {
  ConnectOrFallBack();
}

absl::Status Database::Connect(const std::string& path) {
  KILN_ASSIGN_OR_RETURN(auto connection, sql::Connection::Open(path, vfs_));
  KILN_RETURN_IF_ERROR(Diagnose(*connection, SetUp(*connection)));
  connection_ = std::move(connection);
  return absl::OkStatus();
}

absl::Status Database::SetUp(sql::Connection& sql) {
  // This lets the log do without a shared-memory file, whose truncation would be a SIGBUS.
  KILN_RETURN_IF_ERROR(sql.Run("PRAGMA locking_mode = EXCLUSIVE"));
  KILN_ASSIGN_OR_RETURN(const int64_t version, ReadSchemaVersion(sql));
  // Auto-vacuum gives evicted pages back to the file system. It must precede the first write.
  if (version == 0) KILN_RETURN_IF_ERROR(sql.Run("PRAGMA auto_vacuum = FULL"));
  KILN_RETURN_IF_ERROR(sql.RunScript(kPragmas));
  KILN_RETURN_IF_ERROR(Migrate(sql, version));
  KILN_ASSIGN_OR_RETURN(const int64_t latest_use, sql.Int(R"sql(
      SELECT max(latest) FROM (SELECT max(last_used_us) AS latest FROM entries
                               UNION ALL SELECT max(last_us) FROM history))sql"));
  last_tick_ = std::max<int64_t>(last_tick_, latest_use);
  return absl::OkStatus();
}

void Database::ConnectOrFallBack() {
  const auto connect_to_file = [this] {
    OpenPrivateFile(path_, O_EXCL);  // SQLite would let everyone read a new file, and its log.
    return Connect(path_);
  };
  absl::Status status = connect_to_file();
  if (absl::IsDataLoss(status)) {
    SetFileAside(status);
    status = connect_to_file();
  }
  in_memory_ = !status.ok();
  inode_ = InodeOf(path_);
  if (status.ok()) return;
  ++errors_;
  problem_ = absl::StrCat(
      "cannot open ", path_, " (", status.message(),
      "), so the cache is in memory: mend that or change --state-dir, and restart kilnd");
  log::Error("store_in_memory", {{"problem", problem_}});
  Connect(":memory:").IgnoreError();  // Every use then reports `problem_`.
}

void Database::SetFileAside(const absl::Status& damage) {
  connection_.reset();
  // The log goes first: beside a new database it would be replayed into that.
  std::remove((path_ + ".damaged-wal").c_str());
  std::rename((path_ + "-wal").c_str(), (path_ + ".damaged-wal").c_str());
  std::rename(path_.c_str(), (path_ + ".damaged").c_str());
  ++repairs_;
  log::Error("database_set_aside", {{"path", path_ + ".damaged"}, {"cause", damage.message()}});
}

void Database::SetAside(const std::string& record) {
  const std::lock_guard lock(mutex_);
  WriteAll(OpenPrivateFile(path_ + ".damaged-record", O_TRUNC).get(), record);
  ++repairs_;
}

absl::Status Database::Scrub() {
  const std::lock_guard lock(mutex_);
  for (const char* suffix : {".damaged", ".damaged-wal", ".damaged-record"}) {
    std::remove((path_ + suffix).c_str());
  }
  return UseLocked([](sql::Connection& sql) { return sql.Run("VACUUM"); });
}

int64_t Database::Tick() {
  const int64_t now = absl::ToUnixMicros(absl::Now());
  int64_t last = last_tick_;
  while (!last_tick_.compare_exchange_weak(last, std::max(last + 1, now))) {
  }
  return std::max(last + 1, now);
}

absl::Status Database::RewindFutureUses() {
  return Transact([&](sql::Connection& sql) {
    int64_t time = absl::ToUnixMicros(absl::Now());
    std::vector<std::pair<const char*, int64_t>> updates;  // Each has its row's id.
    KILN_RETURN_IF_ERROR(sql.ForEach(
        R"sql(
        SELECT last_used_us, TRUE, id FROM entries WHERE last_used_us > ?1 UNION ALL
        SELECT last_us, FALSE, id FROM history WHERE last_us > ?1 ORDER BY 1 DESC)sql",
        {time}, [&](const sql::Row& row) {
          updates.emplace_back(row.Int(1) != 0 ? "UPDATE entries SET last_used_us = ? WHERE id = ?"
                                               : "UPDATE history SET last_us = ? WHERE id = ?",
                               row.Int(2));
        }));
    if (!updates.empty()) last_tick_ = time;
    for (const auto& [update, id] : updates) KILN_RETURN_IF_ERROR(sql.Run(update, {time--, id}));
    return absl::OkStatus();
  });
}

void Database::HoldReserve() const {
  if (in_memory_) return;
  const UniqueFd file = OpenPrivateFile(path_ + ".reserve");
  if (fallocate(file.get(), 0, 0, kReserveBytes) != 0) ReleaseReserve();
}

void Database::ReleaseReserve() const { std::remove((path_ + ".reserve").c_str()); }

absl::Status Database::UseLocked(Work work) {
  if (connection_ == nullptr) return absl::InternalError(problem_);
  absl::Status status = Diagnose(*connection_, work(*connection_));
  if (absl::IsDataLoss(status) && !in_memory_) {
    SetFileAside(status);
    ConnectOrFallBack();
  } else if (!status.ok()) {
    ++errors_;
    // A disk stays full for many calls: say so once.
    if (problem_.empty()) log::Error("store_failed", {{"cause", status.message()}});
  }
  return status;
}

absl::Status Database::Use(Work work) {
  const std::lock_guard lock(mutex_);
  return UseLocked(work);
}

absl::Status Database::Checkpoint() {
  return Use([](sql::Connection& sql) { return sql.Run("PRAGMA wal_checkpoint(TRUNCATE)"); });
}

absl::Status Database::ForEach(const char* statement, sql::Values values,
                               absl::FunctionRef<void(const sql::Row&)> visit) {
  return Use([&](sql::Connection& sql) { return sql.ForEach(statement, values, visit); });
}

absl::Status Database::Transact(Work work) {
  const std::lock_guard lock(mutex_);
  absl::Status status = UseLocked([&](sql::Connection& sql) {
    // SQLite would go on writing to a file that no later daemon can open.
    if (!in_memory_ && InodeOf(path_) != inode_) {
      return absl::FailedPreconditionError(
          "the store's file was deleted or replaced: restart kilnd");
    }
    return sql.Transact([&] { return work(sql); });
  });
  if (!in_memory_) {
    const bool well = status.ok() || absl::IsDataLoss(status);
    const char* remedy = absl::IsResourceExhausted(status) ? ": make room, as with `kiln gc`" : "";
    problem_ =
        well ? "" : absl::StrCat("cannot write ", path_, " (", status.message(), ")", remedy);
  }
  return status;
}

std::string Database::Problem() {
  const std::lock_guard lock(mutex_);
  return problem_;
}

int64_t Database::DiskBytes() const {
  int64_t total = 0;
  for (const char* suffix : {"", "-wal"}) {
    std::error_code missing;
    const uintmax_t size = std::filesystem::file_size(path_ + suffix, missing);
    if (!missing) total += static_cast<int64_t>(size);
  }
  return total;
}

}  // namespace kiln::cache
