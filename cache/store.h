#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "cache/artifact_key.h"
#include "cache/database.h"
#include "cache/eviction.h"
#include "cache/owner.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::cache {

// What was last used before this time has been unused for the request's `unused_seconds`.
int64_t UnusedBeforeUs(const v1::GcRequest& request);

// These are the node's cubins, within a size cap. Every read checks a digest that covers the key
// too, so a reader gets a whole, right artifact or none. It is thread-safe.
class Store {
 public:
  // A local entry serves only the compiler build that made it; an imported one serves any.
  enum class Origin { kLocal, kImported };
  // Only a counted use keeps an entry from eviction. A replay does not show that anyone needs it.
  enum class Use { kCount, kReplay, kPeek };

  struct Totals {
    int64_t entries = 0;
    int64_t bytes = 0;
    int64_t pinned_entries = 0;
  };

  Store(Database& database, int64_t max_bytes) : database_(database), max_bytes_(max_bytes) {}

  // Prefers the query's own build, and else the latest import. Trouble is a miss. A damaged entry
  // is also set aside.
  std::optional<v1::Artifact> Get(const Query& query, Use use = Use::kCount);
  // Replaces any entry with the same key, and evicts down to the cap. If that would evict this
  // entry too, or one that was used after `claim`, it changes nothing and returns false.
  absl::StatusOr<bool> Put(const v1::Artifact& artifact, Origin origin = Origin::kLocal,
                           const Claim& claim = {});
  // Marks an entry as the latest used of its source key, and no more recent than that takes.
  void Prefer(const Query& query);
  // Returns true if any compiler build's entry has this key.
  bool Holds(const std::string& source_key);
  // Returns the compiler builds of a source key that start with `prefix`, and then the imported
  // ones. Within each, the latest used is first.
  std::vector<std::string> Builds(const std::string& source_key, const std::string& prefix);
  // Returns how many entries a pin on this key holds.
  int64_t PinnedBuilds(const std::string& source_key);

  // A pin is on a source key, so it outlasts a repair or a new compiler, and may precede a Put.
  absl::Status SetPinned(const std::string& source_key, bool pinned);
  absl::StatusOr<std::vector<std::string>> PinnedKeys();
  // Returns the one stored or pinned source key that starts with `prefix`.
  absl::StatusOr<std::string> ResolvePrefix(const std::string& prefix);

  absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request, const Viewer& viewer = {});
  // Returns the entries that the node would serve now, least recently used first. One that a later
  // compiler build has superseded is left out, unless other drivers load it. Every variant of a
  // command's result is current, if its scope is among those wanted.
  using ScopeFilter = std::function<bool(const std::string& scope)>;
  absl::StatusOr<std::vector<Query>> Current(bool pinned_only, const ScopeFilter& wanted = {});
  // Needs disk space before it returns any: see Database::ReleaseReserve.
  absl::StatusOr<v1::GcResponse> Gc(const v1::GcRequest& request);
  // Removes the source text and the record of every user's entry that was last used before a time.
  absl::Status EraseSources(int64_t before_us);
  absl::StatusOr<v1::VerifyResponse> Verify();
  absl::StatusOr<Totals> GetTotals();
  bool HasImports();
  // Returns why new entries are not kept, and how to mend that, or nothing if all is well.
  std::string Problem(const Totals& totals);

  // Writes the uses that Get has counted in memory, so that hits cause no write of their own.
  void FlushUses();

  int64_t max_bytes() const;
  int64_t evictions() const { return evictions_; }

 private:
  struct Uses {
    int64_t count = 0;
    int64_t last_us = 0;
  };
  struct StoredRow;
  enum class PutOutcome { kKept, kCrowdedOut, kFailed };

  static StoredRow ReadRow(const sql::Row& row);
  // Sets the row aside if it is damaged.
  std::optional<v1::Artifact> Decode(const StoredRow& row);
  // Runs `evict` until it finds nothing, and adds what went to `result`. Each batch is a
  // transaction of its own, so that hits are served in between.
  absl::Status EvictInBatches(decltype(EvictByShare)& evict, EvictionGoal goal,
                              v1::GcResponse& result);
  absl::StatusOr<std::optional<StoredRow>> NextRow(const char* statement, sql::Values values);

  Database& database_;
  const int64_t max_bytes_;
  std::atomic<int64_t> evictions_ = 0;
  std::atomic<PutOutcome> latest_put_ = PutOutcome::kKept;
  std::mutex uses_mutex_;
  // The keys are rows.
  std::unordered_map<int64_t, Uses> unwritten_uses_ ABSL_GUARDED_BY(uses_mutex_);
};

}  // namespace kiln::cache
