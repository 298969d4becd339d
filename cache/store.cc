#include "cache/store.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/status_macros.h"

namespace kiln::cache {
namespace {

constexpr int64_t kMaxBytesInMemory = int64_t{256} << 20;
constexpr int64_t kMaxPageSize = 1000;
constexpr int64_t kEvictionBatch = 64;
constexpr int64_t kEvictionBatchBytes = 1 << 20;
constexpr int64_t kMicrosPerSecond = 1'000'000;

std::string EntryDigest(const std::string& source_key, const std::string& compiler_build,
                        bool imported, const std::string& record) {
  return Sha256()
      .AddField(source_key)
      .AddField(compiler_build)
      .AddField(imported ? "imported" : "local")
      .AddField(record)
      .Finish();
}

// Checking `records` in one go would keep hits waiting while gigabytes are read.
absl::Status CheckSmallTables(sql::Connection& sql) {
  absl::Status verdict;
  KILN_RETURN_IF_ERROR(
      sql.ForEach(R"sql(
      SELECT integrity_check FROM sqlite_schema, pragma_integrity_check(name)
      WHERE type = 'table' AND name != 'records' AND integrity_check != 'ok' LIMIT 1)sql",
                  {}, [&](const sql::Row& row) { verdict = absl::DataLossError(row.Bytes(0)); }));
  return verdict;
}

// No digest guards the totals, and a flipped bit there would evict everything or nothing.
absl::Status Recount(sql::Connection& sql) {
  return sql.Run(R"sql(
      REPLACE INTO totals (rowid, entries, bytes)
      SELECT * FROM (SELECT 1, count(*), CAST(total(bytes) AS INTEGER) FROM entries)
      EXCEPT SELECT rowid, entries, bytes FROM totals)sql");
}

// Trouble counts as no row.
bool FindsRow(Database& database, const char* statement, sql::Values values = {}) {
  bool found = false;
  const absl::Status status = database.Use([&](sql::Connection& sql) {
    return sql.ForEach(statement, values, [&](const sql::Row&) { found = true; });
  });
  return status.ok() && found;
}

}  // namespace

struct Store::StoredRow {
  int64_t id;
  std::string source_key;
  std::string compiler_build;
  bool imported;
  std::string digest;
  int64_t uses;
  int64_t last_used_us;
  std::string record;
};

#define KILN_SELECT_STORED_ROWS                                                          \
  "SELECT id, source_key, compiler_build, imported, digest, uses, last_used_us, record " \
  "FROM entries LEFT JOIN records USING (id) "

Store::StoredRow Store::ReadRow(const sql::Row& row) {
  return {row.Int(0),   row.Bytes(1), row.Bytes(2), row.Int(3) != 0,
          row.Bytes(4), row.Int(5),   row.Int(6),   row.Bytes(7)};
}

int64_t Store::max_bytes() const {
  return database_.in_memory() ? std::min(max_bytes_, kMaxBytesInMemory) : max_bytes_;
}

int64_t Store::Tick() {
  const std::lock_guard lock(uses_mutex_);
  last_tick_ = std::max(last_tick_ + 1, absl::ToUnixMicros(absl::Now()));
  return last_tick_;
}

std::optional<v1::Artifact> Store::Decode(const StoredRow& row) {
  v1::Artifact artifact;
  if (row.digest == EntryDigest(row.source_key, row.compiler_build, row.imported, row.record) &&
      artifact.ParseFromString(row.record)) {
    return artifact;
  }
  int64_t removed = 0;  // By us, and not by another reader of the same damage.
  const absl::Status status = database_.Transact([&](sql::Connection& sql) {
    return sql.ForEach("DELETE FROM entries WHERE id = ? RETURNING id", {row.id},
                       [&](const sql::Row&) { ++removed; });
  });
  if (status.ok() && removed > 0) {
    database_.SetAside(row.record);
    log::Error("entry_set_aside", {{"source_key", row.source_key}});
  }
  return std::nullopt;
}

std::optional<v1::Artifact> Store::Get(const Query& query, Use use) {
  std::vector<StoredRow> rows;
  const absl::Status status = database_.Use([&](sql::Connection& sql) {
    return sql.ForEach(KILN_SELECT_STORED_ROWS
                       "WHERE source_key = ? AND (compiler_build = ? OR imported)",
                       {query.source_key, query.compiler_build},
                       [&](const sql::Row& row) { rows.push_back(ReadRow(row)); });
  });
  if (!status.ok()) return std::nullopt;
  std::stable_partition(rows.begin(), rows.end(), [&](const StoredRow& row) {
    return row.compiler_build == query.compiler_build;
  });
  for (const StoredRow& row : rows) {
    std::optional<v1::Artifact> artifact = Decode(row);
    // A damaged index could lead to another key's sound row.
    if (!artifact || row.source_key != query.source_key) continue;
    v1::ArtifactMetadata& metadata = *artifact->mutable_metadata();
    if (!DriverLoads(query.driver_version, metadata.toolkit_version())) continue;
    Uses uses = {0, row.last_used_us};
    if (use == Use::kCount) {
      const int64_t now = Tick();
      const std::lock_guard lock(uses_mutex_);
      Uses& unwritten = unwritten_uses_[row.id];
      uses = unwritten = {unwritten.count + 1, now};
    }
    metadata.set_use_count(row.uses + uses.count);
    metadata.set_last_used_unix_seconds(uses.last_us / kMicrosPerSecond);
    return artifact;
  }
  return std::nullopt;
}

absl::Status Store::Put(const v1::Artifact& artifact, Origin origin) {
  const v1::ArtifactMetadata& metadata = artifact.metadata();
  const bool imported = origin == Origin::kImported;
  const std::string record = artifact.SerializeAsString();
  const std::string digest =
      EntryDigest(metadata.source_key(), metadata.compiler_build(), imported, record);
  const int64_t now = Tick();
  const auto replace = [&](sql::Connection& sql) {
    KILN_RETURN_IF_ERROR(sql.Run("DELETE FROM entries WHERE source_key = ? AND compiler_build = ?",
                                 {metadata.source_key(), metadata.compiler_build()}));
    KILN_RETURN_IF_ERROR(sql.Run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                                 {metadata.source_key(), metadata.compiler_build(),
                                  int64_t{imported}, sql::Blob{metadata.SerializeAsString()},
                                  digest, std::ssize(record), int64_t{!imported}, now}));
    return sql.Run("INSERT OR REPLACE INTO records VALUES (last_insert_rowid(), ?)",
                   {sql::Blob{record}});
  };
  absl::Status status = database_.Transact(replace);
  if (absl::IsDataLoss(status)) status = database_.Transact(replace);  // Into the new database.
  if (status.ok()) Evict(max_bytes(), 0).IgnoreError();                // The next Put tries again.
  if (!status.ok()) {
    latest_put_ = PutOutcome::kFailed;
  } else {
    latest_put_ = Holds(metadata.source_key()) ? PutOutcome::kKept : PutOutcome::kCrowdedOut;
  }
  return status;
}

bool Store::Holds(const std::string& source_key) {
  return FindsRow(database_, "SELECT 1 FROM entries WHERE source_key = ? LIMIT 1", {source_key});
}

std::string Store::Problem(const Totals& totals) {
  if (std::string problem = database_.Problem(); !problem.empty()) return problem;
  // A small write may succeed where a kernel's does not.
  if (latest_put_ == PutOutcome::kFailed) {
    return "the latest kernel could not be stored: see to the disk, and to kilnd's log";
  }
  const bool overfull = totals.bytes > max_bytes() && totals.pinned_entries == totals.entries;
  if (!overfull && latest_put_ == PutOutcome::kKept) return "";
  return absl::StrCat(totals.pinned_entries > 0 ? "pinned entries fill the store"
                                                : "the store is smaller than a kernel",
                      ", so it keeps nothing new: raise --max-cache-size",
                      totals.pinned_entries > 0 ? ", or use `kiln pin --remove`" : "");
}

void Store::FlushUses() {
  std::unordered_map<int64_t, Uses> batch;
  {
    const std::lock_guard lock(uses_mutex_);
    batch.swap(unwritten_uses_);
  }
  if (batch.empty()) return;
  const auto write = [&](sql::Connection& sql) {
    for (const auto& [id, uses] : batch) {
      KILN_RETURN_IF_ERROR(sql.Run(
          "UPDATE entries SET uses = uses + ?, last_used_us = max(last_used_us, ?) WHERE id = ?",
          {uses.count, uses.last_us, id}));
    }
    return absl::OkStatus();
  };
  database_.Transact(write).IgnoreError();  // Costs only the order of eviction.
}

absl::StatusOr<v1::GcResponse> Store::Evict(int64_t max_bytes, int64_t oldest_us) {
  v1::GcResponse result;
  for (;;) {
    KILN_RETURN_IF_ERROR(database_.Use([&](sql::Connection& sql) {
      return sql.ForEach("SELECT entries, bytes FROM totals", {}, [&](const sql::Row& row) {
        result.set_entries(row.Int(0));
        result.set_bytes(row.Int(1));
      });
    }));
    if (result.bytes() <= max_bytes && oldest_us <= 0) return result;
    FlushUses();
    int64_t entries = 0;
    int64_t bytes = 0;
    KILN_RETURN_IF_ERROR(database_.Transact([&](sql::Connection& sql) {
      for (; entries < kEvictionBatch && bytes < kEvictionBatchBytes; ++entries) {
        KILN_ASSIGN_OR_RETURN(const int64_t freed, sql.Int(R"sql(
            DELETE FROM entries
            WHERE id = (SELECT id FROM entries WHERE source_key NOT IN pins
                        ORDER BY last_used_us LIMIT 1)
              AND ((SELECT bytes FROM totals) > ? OR last_used_us < ?)
            RETURNING bytes)sql",
                                                           {max_bytes, oldest_us}));
        if (freed == 0) break;
        bytes += freed;
      }
      return absl::OkStatus();
    }));
    if (entries == 0) return result;
    evictions_ += entries;
    result.set_evicted_entries(result.evicted_entries() + entries);
    result.set_evicted_bytes(result.evicted_bytes() + bytes);
  }
}

absl::StatusOr<v1::GcResponse> Store::Gc(const v1::GcRequest& request) {
  if (request.max_bytes() < 0 || request.unused_seconds() < 0) {
    return absl::InvalidArgumentError("max_bytes and unused_seconds must not be negative");
  }
  int64_t limit = max_bytes();
  if (request.max_bytes() > 0) limit = std::min(limit, request.max_bytes());
  if (request.all()) limit = 0;
  const int64_t oldest_us =
      request.unused_seconds() == 0
          ? 0
          : absl::ToUnixMicros(absl::Now() - absl::Seconds(request.unused_seconds()));
  database_.ReleaseReserve();
  const absl::Cleanup hold_again = [this] { database_.HoldReserve(); };
  KILN_RETURN_IF_ERROR(database_.Use(Recount));
  KILN_ASSIGN_OR_RETURN(v1::GcResponse result, Evict(limit, oldest_us));
  KILN_RETURN_IF_ERROR(database_.Use(
      [](sql::Connection& sql) { return sql.Run("PRAGMA wal_checkpoint(TRUNCATE)"); }));
  return result;
}

absl::StatusOr<std::vector<std::string>> Store::PinnedKeys() {
  std::vector<std::string> keys;
  KILN_RETURN_IF_ERROR(database_.Use([&](sql::Connection& sql) {
    return sql.ForEach("SELECT source_key FROM pins", {},
                       [&](const sql::Row& row) { keys.push_back(row.Bytes(0)); });
  }));
  return keys;
}

absl::Status Store::SetPinned(const std::string& source_key, bool pinned) {
  if (!pinned && latest_put_ == PutOutcome::kCrowdedOut) latest_put_ = PutOutcome::kKept;
  return database_.Transact([&](sql::Connection& sql) {
    return sql.Run(
        pinned ? "INSERT OR IGNORE INTO pins VALUES (?)" : "DELETE FROM pins WHERE source_key = ?",
        {source_key});
  });
}

absl::StatusOr<std::string> Store::ResolvePrefix(const std::string& prefix) {
  std::vector<std::string> keys;
  KILN_RETURN_IF_ERROR(database_.Use([&](sql::Connection& sql) {
    return sql.ForEach(R"sql(
        SELECT source_key FROM entries WHERE source_key BETWEEN ?1 AND ?1 || '~' UNION
        SELECT source_key FROM pins WHERE source_key BETWEEN ?1 AND ?1 || '~' LIMIT 2)sql",
                       {prefix}, [&](const sql::Row& row) { keys.push_back(row.Bytes(0)); });
  }));
  if (keys.size() == 1) return keys.front();
  return keys.empty()
             ? absl::NotFoundError(absl::StrCat("no source key starts with '", prefix, "'"))
             : absl::InvalidArgumentError(
                   absl::StrCat("several source keys start with '", prefix, "'"));
}

absl::StatusOr<v1::ListResponse> Store::List(const v1::ListRequest& request) {
  const int64_t size =
      request.page_size() > 0 ? std::min<int64_t>(request.page_size(), kMaxPageSize) : kMaxPageSize;
  FlushUses();
  v1::ListResponse page;
  const auto add = [&](const sql::Row& row) {
    v1::ListResponse::Entry& entry = *page.add_entries();
    v1::ArtifactMetadata& metadata = *entry.mutable_metadata();
    if (!metadata.ParseFromString(row.Bytes(1))) metadata.Clear();
    metadata.set_use_count(row.Int(2));
    metadata.set_last_used_unix_seconds(row.Int(3) / kMicrosPerSecond);
    entry.set_imported(row.Int(4) != 0);
    entry.set_pinned(row.Int(5) != 0);
    if (page.entries_size() == size) page.set_next_page(row.Int(0));
  };
  KILN_RETURN_IF_ERROR(database_.Use([&](sql::Connection& sql) {
    return sql.ForEach(R"sql(
        SELECT id, metadata, uses, last_used_us, imported, source_key IN pins
        FROM entries WHERE id > ? ORDER BY id LIMIT ?)sql",
                       {request.page(), size}, add);
  }));
  return page;
}

absl::StatusOr<v1::VerifyResponse> Store::Verify() {
  v1::VerifyResponse result;
  absl::Status status = database_.Use(CheckSmallTables);
  for (int64_t last_id = 0; status.ok();) {
    std::optional<StoredRow> next;
    status = database_.Use([&](sql::Connection& sql) {
      return sql.ForEach(KILN_SELECT_STORED_ROWS "WHERE id > ? ORDER BY id LIMIT 1", {last_id},
                         [&](const sql::Row& row) { next = ReadRow(row); });
    });
    if (!next) break;
    last_id = next->id;
    result.set_checked(result.checked() + 1);
    if (!Decode(*next)) result.add_damaged(absl::CHexEscape(next->source_key));
  }
  if (!status.ok() && !absl::IsDataLoss(status)) return status;
  result.set_database_rebuilt(!status.ok());
  return result;
}

absl::StatusOr<Store::Totals> Store::GetTotals() {
  Totals totals;
  KILN_RETURN_IF_ERROR(database_.Use([&](sql::Connection& sql) {
    return sql.ForEach(
        "SELECT entries, bytes, (SELECT count(*) FROM entries WHERE source_key IN pins) FROM "
        "totals",
        {}, [&](const sql::Row& row) {
          totals = {row.Int(0), row.Int(1), row.Int(2)};
        });
  }));
  return totals;
}

bool Store::HasImports() {
  return FindsRow(database_, "SELECT 1 FROM entries WHERE imported LIMIT 1");
}

}  // namespace kiln::cache
