#include "cache/store.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "base/cuda_version.h"
#include "base/log.h"
#include "base/quote.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "cache/packing.h"

namespace kiln::cache {
namespace {

constexpr int64_t kMaxBytesInMemory = int64_t{256} << 20;
constexpr int64_t kMaxPageSize = 1000;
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
  KILN_RETURN_IF_ERROR(
      sql.Run("DELETE FROM totals WHERE owner NOT IN (SELECT owner FROM entries)"));
  return sql.Run(R"sql(
      REPLACE INTO totals
      SELECT owner, count(*), CAST(total(bytes) AS INTEGER) FROM entries GROUP BY owner
      EXCEPT SELECT * FROM totals)sql");
}

// This is an artifact as the tables hold it.
struct Encoded {
  Encoded(const v1::Artifact& artifact, bool is_import)
      : metadata(artifact.metadata()),
        imported(is_import),
        record(artifact.SerializeAsString()),
        digest(EntryDigest(metadata.source_key(), metadata.compiler_build(), imported, record)) {}

  const v1::ArtifactMetadata& metadata;
  const bool imported;
  const std::string record;
  const std::string digest;
};

// Adds an entry and evicts to make room, or with `met_later_use` leaves the store as it was.
absl::StatusOr<Evicted> InsertEntry(sql::Connection& sql, const Encoded& entry, const Claim& claim,
                                    int64_t max_bytes) {
  const std::string& key = entry.metadata.source_key();
  const std::string& build = entry.metadata.compiler_build();
  KILN_RETURN_IF_ERROR(sql.Run("SAVEPOINT entry"));
  KILN_RETURN_IF_ERROR(
      sql.Run("DELETE FROM entries WHERE source_key = ? AND compiler_build = ?", {key, build}));
  KILN_RETURN_IF_ERROR(
      sql.Run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
              {key, build, int64_t{entry.imported}, sql::Blob{entry.metadata.SerializeAsString()},
               entry.digest, std::ssize(entry.record), int64_t{!entry.imported}, claim.last_used_us,
               claim.owner}));
  KILN_ASSIGN_OR_RETURN(const int64_t id, sql.Int("SELECT last_insert_rowid()"));
  KILN_ASSIGN_OR_RETURN(const int64_t pinned, sql.Int("SELECT ? IN pins", {key}));
  EvictionGoal goal = {.max_bytes = max_bytes};
  if (pinned == 0) goal.used_before_us = claim.last_used_us;
  KILN_ASSIGN_OR_RETURN(const Evicted evicted, EvictByShare(sql, goal));
  KILN_RETURN_IF_ERROR(
      evicted.met_later_use
          ? sql.Run("ROLLBACK TO entry")
          : sql.Run("INSERT OR REPLACE INTO records VALUES (?, ?)", {id, sql::Blob{entry.record}}));
  return evicted;
}

absl::Status RewriteEntry(sql::Connection& sql, int64_t id, const Encoded& entry) {
  KILN_RETURN_IF_ERROR(sql.Run(
      "UPDATE entries SET metadata = ?, digest = ?, bytes = ? WHERE id = ?",
      {sql::Blob{entry.metadata.SerializeAsString()}, entry.digest, std::ssize(entry.record), id}));
  return sql.Run("UPDATE records SET record = ? WHERE id = ?", {sql::Blob{entry.record}, id});
}

// These would tell of a user's defines, or let a guess at them be checked.
void HideFromOthers(v1::ArtifactMetadata& metadata) {
  metadata.clear_options();
  metadata.clear_entry();
  metadata.clear_cubin_sha256();
}

// Trouble counts as no row.
bool FindsRow(Database& database, const char* statement, sql::Values values = {}) {
  bool found = false;
  const absl::Status status =
      database.ForEach(statement, values, [&](const sql::Row&) { found = true; });
  return status.ok() && found;
}

}  // namespace

int64_t UnusedBeforeUs(const v1::GcRequest& request) {
  return absl::ToUnixMicros(absl::Now() - absl::Seconds(request.unused_seconds()));
}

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

absl::StatusOr<std::optional<Store::StoredRow>> Store::NextRow(const char* statement,
                                                               sql::Values values) {
  std::optional<StoredRow> next;
  KILN_RETURN_IF_ERROR(
      database_.ForEach(statement, values, [&](const sql::Row& row) { next = ReadRow(row); }));
  return next;
}

std::optional<v1::Artifact> Store::Decode(const StoredRow& row) {
  v1::Artifact artifact;
  if (row.digest == EntryDigest(row.source_key, row.compiler_build, row.imported, row.record) &&
      artifact.ParseFromString(row.record)) {
    return artifact;
  }
  int64_t removed = 0;  // It stays 0 if another reader of the same damage came first.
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
  const absl::Status status = database_.ForEach(
      KILN_SELECT_STORED_ROWS "WHERE source_key = ? AND (compiler_build = ? OR imported)",
      {query.source_key, query.compiler_build},
      [&](const sql::Row& row) { rows.push_back(ReadRow(row)); });
  if (!status.ok()) return std::nullopt;
  std::ranges::sort(rows, std::greater(), &StoredRow::id);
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
      const int64_t now = database_.Tick();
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

absl::StatusOr<bool> Store::Put(const v1::Artifact& artifact, Origin origin, const Claim& claim) {
  const Encoded entry(artifact, origin == Origin::kImported);
  const bool replayed = claim.last_used_us != 0;
  FlushUses();
  // Removing pins can leave more to evict than one transaction should.
  if (FindsRow(database_, "SELECT 1 WHERE (SELECT total(bytes) FROM totals) > ?", {max_bytes()})) {
    v1::GcResponse unused;
    EvictInBatches(EvictByShare, {.max_bytes = max_bytes()}, unused).IgnoreError();
  }
  Evicted evicted;
  const auto insert = [&](sql::Connection& sql) {
    // The time is taken under the database's lock, so no stored use is later.
    const Claim dated = {claim.owner, replayed ? claim.last_used_us : database_.Tick()};
    KILN_ASSIGN_OR_RETURN(evicted, InsertEntry(sql, entry, dated, max_bytes()));
    return absl::OkStatus();
  };
  absl::Status status = database_.Transact(insert);
  if (absl::IsDataLoss(status)) status = database_.Transact(insert);  // Now the database is new.
  if (!status.ok()) {
    latest_put_ = PutOutcome::kFailed;
    return status;
  }
  const bool kept = !evicted.met_later_use;
  evictions_ += kept ? evicted.entries : 1;
  // A history may well outgrow the store, so a replay that finds no room is no problem.
  if (kept || !replayed) latest_put_ = kept ? PutOutcome::kKept : PutOutcome::kCrowdedOut;
  return kept;
}

void Store::Prefer(const Query& query) {
  const auto prefer = [&](sql::Connection& sql) {
    return sql.Run(R"sql(
        UPDATE entries SET last_used_us = others + 1
        FROM (SELECT max(last_used_us) AS others FROM entries
              WHERE source_key = ?1 AND compiler_build != ?2)
        WHERE source_key = ?1 AND compiler_build = ?2 AND last_used_us <= others)sql",
                   {query.source_key, query.compiler_build});
  };
  database_.Use(prefer).IgnoreError();  // The next use of the entry does the same.
}

bool Store::Holds(const std::string& source_key) {
  return FindsRow(database_, "SELECT 1 FROM entries WHERE source_key = ? LIMIT 1", {source_key});
}

std::vector<std::string> Store::Builds(const std::string& source_key, const std::string& prefix) {
  std::vector<std::string> builds;
  const auto add = [&](const sql::Row& row) { builds.push_back(row.Bytes(0)); };
  database_
      .ForEach(R"sql(
        SELECT compiler_build FROM entries
        WHERE source_key = ? AND (imported OR instr(compiler_build, ?) = 1)
        ORDER BY imported, last_used_us DESC)sql",
               {source_key, prefix}, add)
      .IgnoreError();  // Trouble is a miss.
  return builds;
}

int64_t Store::PinnedBuilds(const std::string& source_key) {
  int64_t count = 0;
  database_
      .ForEach("SELECT count(*) FROM entries WHERE source_key = ?1 AND ?1 IN pins", {source_key},
               [&](const sql::Row& row) { count = row.Int(0); })
      .IgnoreError();
  return count;
}

std::string Store::Problem(const Totals& totals) {
  if (std::string problem = database_.Problem(); !problem.empty()) return problem;
  // A small write may succeed where a kernel's does not.
  if (latest_put_ == PutOutcome::kFailed) {
    return "the latest kernel could not be stored: see to the disk, and to kilnd's log";
  }
  const bool overfull = totals.bytes > max_bytes() && totals.pinned_entries == totals.entries;
  if (!overfull && latest_put_ == PutOutcome::kKept) return "";
  if (totals.entries > 0 && totals.pinned_entries == totals.entries) {
    return "pinned entries fill the store, so it keeps nothing new: raise --max-cache-size, or use "
           "`kiln pin --remove`";
  }
  return "the latest kernel was larger than its share of the store, so it was not kept: raise "
         "--max-cache-size";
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
  database_.Transact(write).IgnoreError();  // A loss costs only the order of eviction.
}

absl::Status Store::EvictInBatches(decltype(EvictByShare)& evict, EvictionGoal goal,
                                   v1::GcResponse& result) {
  goal.batch_bytes = kEvictionBatchBytes;
  for (;;) {
    FlushUses();
    Evicted evicted;
    KILN_RETURN_IF_ERROR(database_.Transact([&](sql::Connection& sql) {
      KILN_ASSIGN_OR_RETURN(evicted, evict(sql, goal));
      return absl::OkStatus();
    }));
    if (evicted.entries == 0) return absl::OkStatus();
    evictions_ += evicted.entries;
    result.set_evicted_entries(result.evicted_entries() + evicted.entries);
    result.set_evicted_bytes(result.evicted_bytes() + evicted.bytes);
  }
}

absl::StatusOr<v1::GcResponse> Store::Gc(const v1::GcRequest& request) {
  if (request.max_bytes() < 0 || request.unused_seconds() < 0) {
    return absl::InvalidArgumentError("max_bytes and unused_seconds must not be negative");
  }
  int64_t limit = max_bytes();
  if (request.max_bytes() > 0) limit = std::min(limit, request.max_bytes());
  if (request.all()) limit = 0;
  KILN_RETURN_IF_ERROR(database_.Use(Recount));
  v1::GcResponse result;
  if (request.unused_seconds() > 0) {
    FlushUses();
    KILN_RETURN_IF_ERROR(database_.RewindFutureUses());
    KILN_RETURN_IF_ERROR(
        EvictInBatches(EvictByAge, {.used_before_us = UnusedBeforeUs(request)}, result));
  }
  KILN_RETURN_IF_ERROR(EvictInBatches(EvictByShare, {.max_bytes = limit}, result));
  KILN_ASSIGN_OR_RETURN(const Totals totals, GetTotals());
  result.set_entries(totals.entries);
  result.set_bytes(totals.bytes);
  return result;
}

absl::Status Store::EraseSources(int64_t before_us) {
  for (int64_t last_id = 0;;) {
    KILN_ASSIGN_OR_RETURN(
        const std::optional<StoredRow> row,
        NextRow(KILN_SELECT_STORED_ROWS "WHERE id > ? AND owner != ? AND +last_used_us < ? "
                                        "ORDER BY id LIMIT 1",
                {last_id, kBuiltIn, before_us}));
    if (!row) return database_.Use(Recount);
    last_id = row->id;
    std::optional<v1::Artifact> artifact = Decode(*row);
    if (!artifact) continue;
    RemoveSourceText(*artifact);
    artifact->clear_record();
    const Encoded entry(*artifact, row->imported);
    if (entry.digest == row->digest) continue;
    KILN_RETURN_IF_ERROR(database_.Transact(
        [&](sql::Connection& sql) { return RewriteEntry(sql, row->id, entry); }));
  }
}

absl::StatusOr<std::vector<std::string>> Store::PinnedKeys() {
  std::vector<std::string> keys;
  KILN_RETURN_IF_ERROR(
      database_.ForEach("SELECT source_key FROM pins", {},
                        [&](const sql::Row& row) { keys.push_back(row.Bytes(0)); }));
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
  KILN_RETURN_IF_ERROR(
      database_.ForEach(R"sql(
        SELECT source_key FROM entries WHERE source_key BETWEEN ?1 AND ?1 || '~' UNION
        SELECT source_key FROM pins WHERE source_key BETWEEN ?1 AND ?1 || '~' LIMIT 2)sql",
                        {prefix}, [&](const sql::Row& row) { keys.push_back(row.Bytes(0)); }));
  if (keys.size() == 1) return keys.front();
  return keys.empty()
             ? absl::NotFoundError("no source key starts with " + Quote(prefix))
             : absl::InvalidArgumentError("several source keys start with " + Quote(prefix));
}

absl::StatusOr<v1::ListResponse> Store::List(const v1::ListRequest& request, const Viewer& viewer) {
  const int64_t size =
      request.page_size() > 0 ? std::min<int64_t>(request.page_size(), kMaxPageSize) : kMaxPageSize;
  FlushUses();
  v1::ListResponse page;
  const auto add = [&](const sql::Row& row) {
    v1::ListResponse::Entry& entry = *page.add_entries();
    v1::ArtifactMetadata& metadata = *entry.mutable_metadata();
    if (!metadata.ParseFromString(row.Bytes(1))) metadata.Clear();
    if (!viewer.MaySee(row.Int(6))) HideFromOthers(metadata);
    metadata.set_use_count(row.Int(2));
    metadata.set_last_used_unix_seconds(row.Int(3) / kMicrosPerSecond);
    entry.set_imported(row.Int(4) != 0);
    entry.set_pinned(row.Int(5) != 0);
    if (page.entries_size() == size) page.set_next_page(row.Int(0));
  };
  KILN_RETURN_IF_ERROR(database_.ForEach(R"sql(
        SELECT id, metadata, uses, last_used_us, imported, source_key IN pins, owner
        FROM entries WHERE id > ? ORDER BY id LIMIT ?)sql",
                                         {request.page(), size}, add));
  return page;
}

absl::StatusOr<std::vector<Query>> Store::Current(bool pinned_only, const ScopeFilter& wanted) {
  FlushUses();
  std::vector<Query> current;
  std::set<std::pair<std::string, int>> seen;  // Each is a source key and a CUDA major version.
  const auto add = [&](const sql::Row& row) {
    v1::ArtifactMetadata metadata;
    if (!metadata.ParseFromString(row.Bytes(2))) metadata.Clear();
    // The key says whose a result is, since the digest covers that and not the listed metadata.
    const std::string build = row.Bytes(1);
    const size_t scope_end = build.find(':');
    const bool is_current =
        scope_end == std::string::npos
            ? seen.emplace(row.Bytes(0), metadata.toolkit_version() / 1000).second
            : row.Int(3) != 0 || (wanted && wanted(build.substr(0, scope_end)));
    if (is_current) current.push_back({row.Bytes(0), build});
  };
  KILN_RETURN_IF_ERROR(database_.ForEach(R"sql(
        SELECT source_key, compiler_build, metadata, imported FROM entries
        WHERE NOT ? OR source_key IN pins ORDER BY last_used_us DESC, id DESC)sql",
                                         {int64_t{pinned_only}}, add));
  std::ranges::reverse(current);
  return current;
}

absl::StatusOr<v1::VerifyResponse> Store::Verify() {
  v1::VerifyResponse result;
  absl::Status status = database_.Use(CheckSmallTables);
  for (int64_t last_id = 0; status.ok();) {
    const auto next =
        NextRow(KILN_SELECT_STORED_ROWS "WHERE id > ? ORDER BY id LIMIT 1", {last_id});
    status = next.status();
    if (!next.ok() || !next->has_value()) break;
    const StoredRow& row = **next;
    last_id = row.id;
    result.set_checked(result.checked() + 1);
    if (!Decode(row)) result.add_damaged(absl::CHexEscape(row.source_key));
  }
  if (!status.ok() && !absl::IsDataLoss(status)) return status;
  result.set_database_rebuilt(!status.ok());
  return result;
}

absl::StatusOr<Store::Totals> Store::GetTotals() {
  Totals totals;
  KILN_RETURN_IF_ERROR(database_.ForEach(
      R"sql(
        SELECT total(entries), total(bytes), (SELECT count(*) FROM entries WHERE source_key IN pins)
        FROM totals)sql",
      {}, [&](const sql::Row& row) {
        totals = {row.Int(0), row.Int(1), row.Int(2)};
      }));
  return totals;
}

bool Store::HasImports() {
  return FindsRow(database_, "SELECT 1 FROM entries WHERE imported LIMIT 1");
}

}  // namespace kiln::cache
