#include "cache/schema.h"

#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace kiln::cache {
namespace {

// Records stand apart from their entries, so that counting a use rewrites no cubin.
constexpr const char* kToVersion1 = R"sql(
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
)sql";

// Gives entries and requests an owner, and each owner its totals. In version 1, only a user's
// kernel has an option that names a file.
constexpr const char* kToVersion2 = R"sql(
  DROP TRIGGER entry_added;
  DROP TRIGGER entry_removed;
  DROP TABLE totals;

  ALTER TABLE entries ADD COLUMN owner INTEGER NOT NULL DEFAULT -1;
  UPDATE entries SET owner = -2 WHERE instr(metadata, CAST('file ' AS BLOB));
  CREATE INDEX entries_by_owner ON entries (owner, last_used_us, bytes);

  CREATE TABLE totals (
    owner INTEGER PRIMARY KEY,
    entries INTEGER NOT NULL,
    bytes INTEGER NOT NULL);
  INSERT INTO totals SELECT owner, count(*), total(bytes) FROM entries GROUP BY owner;
  CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    INSERT INTO totals VALUES (new.owner, 1, new.bytes)
    ON CONFLICT (owner) DO UPDATE SET entries = entries + 1, bytes = bytes + new.bytes;
  END;
  CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
    UPDATE totals SET entries = entries - 1, bytes = bytes - old.bytes WHERE owner = old.owner;
    DELETE FROM records WHERE id = old.id;
  END;

  ALTER TABLE history RENAME TO unowned_history;
  CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL,
    owner INTEGER NOT NULL,
    kind TEXT NOT NULL,
    label TEXT NOT NULL,
    first_m INTEGER NOT NULL,
    last_m INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    launch_path_requests INTEGER NOT NULL,
    last_us INTEGER NOT NULL,
    request BLOB NOT NULL,
    UNIQUE (digest, owner));
  INSERT INTO history
  SELECT id, digest, -2, kind, label, first_m, last_m, requests, launch_path_requests, last_us,
         request
  FROM unowned_history;
  DROP TABLE unowned_history;

  PRAGMA user_version = 2;
)sql";

// A new database takes every step too. A released step is never edited, not even its spacing, since
// SchemaIsDamaged compares text.
constexpr std::array<const char*, kSchemaVersion> kSteps = {kToVersion1, kToVersion2};

absl::Status TakeSteps(sql::Connection& sql, int64_t from, int64_t to) {
  for (int64_t step = from; step < to; ++step) KILN_RETURN_IF_ERROR(sql.RunScript(kSteps[step]));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Definitions(sql::Connection& sql) {
  std::vector<std::string> definitions;
  KILN_RETURN_IF_ERROR(sql.ForEach(
      "SELECT name || tbl_name || sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_stat%' "
      "ORDER BY 1",
      {}, [&](const sql::Row& row) { definitions.push_back(row.Bytes(0)); }));
  return definitions;
}

absl::StatusOr<bool> DiffersFromItsVersion(sql::Connection& sql) {
  KILN_ASSIGN_OR_RETURN(const int64_t version, ReadSchemaVersion(sql));
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> actual, Definitions(sql));
  const auto model = sql::Connection::Open(":memory:", "");
  if (!model.ok() || !TakeSteps(**model, 0, version).ok()) return false;
  return actual != Definitions(**model).value_or(actual);
}

}  // namespace

absl::StatusOr<int64_t> ReadSchemaVersion(sql::Connection& sql) {
  KILN_ASSIGN_OR_RETURN(const int64_t version, sql.Int("PRAGMA user_version"));
  if (version < 0) return absl::DataLossError("its version is negative");
  if (version <= kSchemaVersion) return version;
  return absl::FailedPreconditionError(absl::StrCat(
      "its format is version ", version, " and this kilnd reads version ", kSchemaVersion));
}

absl::Status Migrate(sql::Connection& sql, int64_t version) {
  if (version == kSchemaVersion) return absl::OkStatus();
  return sql.Transact([&] { return TakeSteps(sql, version, kSchemaVersion); });
}

bool SchemaIsDamaged(sql::Connection& sql) {
  const absl::StatusOr<bool> differs = DiffersFromItsVersion(sql);
  // Every sound database can be asked for its schema.
  return differs.ok() ? *differs
                      : absl::IsUnknown(differs.status()) || absl::IsDataLoss(differs.status());
}

}  // namespace kiln::cache
