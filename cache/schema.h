#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "cache/sqlite.h"

// These are the store's tables, which docs/formats.md describes.
namespace kiln::cache {

inline constexpr int64_t kSchemaVersion = 2;

// Returns 0 for an empty database, and FailedPrecondition if it is newer than kSchemaVersion.
absl::StatusOr<int64_t> ReadSchemaVersion(sql::Connection& sql);

// Brings a database from `version` to kSchemaVersion, wholly or not at all.
absl::Status Migrate(sql::Connection& sql, int64_t version);

// Returns true if the tables are not those that its version of the format has.
bool SchemaIsDamaged(sql::Connection& sql);

}  // namespace kiln::cache
