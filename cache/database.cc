#include "cache/database.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "base/unique_fd.h"

namespace kiln::cache {
namespace {

constexpr int64_t kSchemaVersion = 1;
// A full log, and one batch of evictions on top.
constexpr off_t kReserveBytes = 8 << 20;

constexpr const char* kPragmas = R"sql(
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  PRAGMA journal_size_limit = 4194304;
  PRAGMA temp_store = MEMORY;
  PRAGMA cell_size_check = ON;
)sql";

// Records stand apart from their entries, so that counting a use rewrites no cubin.
constexpr const char* kSchema = R"sql(
  BEGIN;
  CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_key TEXT NOT NULL,
    compiler_build TEXT NOT NULL,
    imported INTEGER NOT NULL,
    metadata BLOB NOT NULL,
    digest TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    uses INTEGER NOT NULL,
    last_used_us INTEGER NOT NULL,
    UNIQUE (source_key, compiler_build));
  CREATE INDEX entries_by_use ON entries (last_used_us);
  CREATE TABLE records (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
  CREATE TABLE pins (source_key TEXT PRIMARY KEY) WITHOUT ROWID;

  CREATE TABLE totals (entries INTEGER NOT NULL, bytes INTEGER NOT NULL);
  INSERT INTO totals VALUES (0, 0);
  CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    UPDATE totals SET entries = entries + 1, bytes = bytes + new.bytes;
  END;
  CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
    UPDATE totals SET entries = entries - 1, bytes = bytes - old.bytes;
    DELETE FROM records WHERE id = old.id;
  END;

  CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    label TEXT NOT NULL,
    first_m INTEGER NOT NULL,
    last_m INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    launch_path_requests INTEGER NOT NULL,
    last_us INTEGER NOT NULL,
    request BLOB NOT NULL);

  CREATE TABLE profiles (
    gpu_model TEXT NOT NULL,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    profile BLOB NOT NULL,
    PRIMARY KEY (gpu_model, name));

  PRAGMA user_version = 1;
  COMMIT;
)sql";

// 0 if there is no such file.
uint64_t InodeOf(const std::string& path) {
  struct stat about {};
  return stat(path.c_str(), &about) == 0 ? about.st_ino : 0;
}

}  // namespace

Database::Database(const std::string& directory, std::string vfs)
    : path_(directory + "/store.db"), vfs_(std::move(vfs)) {
  ConnectOrFallBack();
}

absl::Status Database::Connect(const std::string& path) {
  KILN_ASSIGN_OR_RETURN(auto connection, sql::Connection::Open(path, vfs_));
  // This lets the log do without a shared-memory file, whose truncation would be a SIGBUS.
  KILN_RETURN_IF_ERROR(connection->Run("PRAGMA locking_mode = EXCLUSIVE"));
  KILN_ASSIGN_OR_RETURN(const int64_t version, connection->Int("PRAGMA user_version"));
  if (version > kSchemaVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "its format is version ", version, " and this kilnd reads version ", kSchemaVersion));
  }
  // Auto-vacuum gives evicted pages back to the file system. It must precede the first write.
  if (version <= 0) KILN_RETURN_IF_ERROR(connection->Run("PRAGMA auto_vacuum = FULL"));
  KILN_RETURN_IF_ERROR(connection->RunScript(kPragmas));
  if (version <= 0) KILN_RETURN_IF_ERROR(connection->RunScript(kSchema));
  connection_ = std::move(connection);
  return absl::OkStatus();
}

void Database::ConnectOrFallBack() {
  absl::Status status = Connect(path_);
  if (absl::IsDataLoss(status)) {
    SetFileAside(status);
    status = Connect(path_);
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
  std::ofstream(path_ + ".damaged-record", std::ios::binary) << record;
  ++repairs_;
}

void Database::HoldReserve() const {
  if (in_memory_) return;
  const UniqueFd file(open((path_ + ".reserve").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (fallocate(file.get(), 0, 0, kReserveBytes) != 0) ReleaseReserve();
}

void Database::ReleaseReserve() const { std::remove((path_ + ".reserve").c_str()); }

absl::Status Database::UseLocked(Work work) {
  if (connection_ == nullptr) return absl::InternalError(problem_);
  absl::Status status = work(*connection_);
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

absl::Status Database::Transact(Work work) {
  const std::lock_guard lock(mutex_);
  absl::Status status = UseLocked([&](sql::Connection& sql) {
    // SQLite would go on writing to a file that no later daemon can open.
    if (!in_memory_ && InodeOf(path_) != inode_) {
      return absl::FailedPreconditionError(
          "the store's file was deleted or replaced: restart kilnd");
    }
    absl::Status outcome = sql.Run("BEGIN");
    if (outcome.ok()) outcome = work(sql);
    if (outcome.ok()) outcome = sql.Run("COMMIT");
    if (!outcome.ok()) sql.Run("ROLLBACK").IgnoreError();  // SQLite may have done so already.
    return outcome;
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
