#include "cache/eviction.h"

#include <map>
#include <optional>

#include "base/status_macros.h"
#include "cache/owner.h"

namespace kiln::cache {
namespace {

using BytesByOwner = std::map<Owner, int64_t>;

struct Victim {
  int64_t id;
  int64_t bytes;
  int64_t last_used_us;
};

// `unpinned` is not empty.
Owner WhoGivesWay(const BytesByOwner& unpinned) {
  int64_t users_lead = 0;
  std::optional<Owner> largest_user;
  for (const auto& [owner, bytes] : unpinned) {
    users_lead += owner == kBuiltIn ? -bytes : bytes;
    if (owner == kBuiltIn) continue;
    if (!largest_user || bytes > unpinned.at(*largest_user)) largest_user = owner;
  }
  const bool users_turn = users_lead >= 0 || !unpinned.contains(kBuiltIn);
  return largest_user && users_turn ? *largest_user : kBuiltIn;
}

absl::StatusOr<std::optional<Victim>> FindVictim(sql::Connection& sql, const char* statement,
                                                 sql::Values values) {
  std::optional<Victim> victim;
  KILN_RETURN_IF_ERROR(sql.ForEach(statement, values, [&](const sql::Row& row) {
    victim = {row.Int(0), row.Int(1), row.Int(2)};
  }));
  return victim;
}

absl::Status EvictVictim(sql::Connection& sql, const Victim& victim, Evicted& evicted) {
  KILN_ASSIGN_OR_RETURN(const int64_t deleted,
                        sql.Int("DELETE FROM entries WHERE id = ? RETURNING 1", {victim.id}));
  if (deleted == 0) return absl::DataLossError("an index names an entry that is not there");
  ++evicted.entries;
  evicted.bytes += victim.bytes;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Evicted> EvictByShare(sql::Connection& sql, const EvictionGoal& goal) {
  Evicted evicted;
  int64_t excess = -goal.max_bytes;
  BytesByOwner unpinned;
  KILN_RETURN_IF_ERROR(sql.ForEach("SELECT owner, bytes FROM totals", {}, [&](const sql::Row& row) {
    excess += unpinned[row.Int(0)] = row.Int(1);
  }));
  if (excess <= 0) return evicted;
  KILN_RETURN_IF_ERROR(
      sql.ForEach("SELECT owner, bytes FROM entries WHERE source_key IN pins", {},
                  [&](const sql::Row& row) { unpinned[row.Int(0)] -= row.Int(1); }));

  while (evicted.bytes < excess && evicted.bytes < goal.batch_bytes && !unpinned.empty()) {
    const Owner owner = WhoGivesWay(unpinned);
    KILN_ASSIGN_OR_RETURN(const std::optional<Victim> victim, FindVictim(sql, R"sql(
        SELECT id, bytes, last_used_us FROM entries WHERE owner = ? AND source_key NOT IN pins
        ORDER BY last_used_us LIMIT 1)sql",
                                                                         {owner}));
    if (!victim) {
      unpinned.erase(owner);
      continue;
    }
    evicted.met_later_use = victim->last_used_us >= goal.used_before_us;
    if (evicted.met_later_use) break;
    KILN_RETURN_IF_ERROR(EvictVictim(sql, *victim, evicted));
    unpinned[owner] -= victim->bytes;
  }
  return evicted;
}

absl::StatusOr<Evicted> EvictByAge(sql::Connection& sql, const EvictionGoal& goal) {
  Evicted evicted;
  while (evicted.bytes < goal.batch_bytes) {
    KILN_ASSIGN_OR_RETURN(const std::optional<Victim> victim, FindVictim(sql, R"sql(
        SELECT id, bytes, last_used_us FROM entries
        WHERE last_used_us < ? AND source_key NOT IN pins LIMIT 1)sql",
                                                                         {goal.used_before_us}));
    if (!victim) break;
    KILN_RETURN_IF_ERROR(EvictVictim(sql, *victim, evicted));
  }
  return evicted;
}

}  // namespace kiln::cache
