#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "cache/artifact_key.h"
#include "cache/database.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::cache {

// The node's cubins, within a size cap. Every read checks a digest that covers the key too, so a
// reader gets a whole, right artifact or none. Thread-safe.
class Store {
 public:
  // A local entry serves only the compiler build that made it; an imported one serves any.
  enum class Origin { kLocal, kImported };
  enum class Use { kCount, kPeek };

  struct Totals {
    int64_t entries = 0;
    int64_t bytes = 0;
    int64_t pinned_entries = 0;
  };

  Store(Database& database, int64_t max_bytes) : database_(database), max_bytes_(max_bytes) {}

  // Trouble is a miss. A damaged entry is also set aside.
  std::optional<v1::Artifact> Get(const Query& query, Use use = Use::kCount);
  // Replaces any entry with the same key, then evicts the least recently used down to the cap.
  absl::Status Put(const v1::Artifact& artifact, Origin origin = Origin::kLocal);
  // Whether any compiler build's entry has this key.
  bool Holds(const std::string& source_key);

  // A pin is on a source key, so it outlasts a repair or a new compiler, and may precede a Put.
  absl::Status SetPinned(const std::string& source_key, bool pinned);
  absl::StatusOr<std::vector<std::string>> PinnedKeys();
  // The one stored or pinned source key that starts with `prefix`.
  absl::StatusOr<std::string> ResolvePrefix(const std::string& prefix);

  absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request);
  absl::StatusOr<v1::GcResponse> Gc(const v1::GcRequest& request);
  absl::StatusOr<v1::VerifyResponse> Verify();
  absl::StatusOr<Totals> GetTotals();
  bool HasImports();
  // Why new entries are not kept, and how to mend that; empty if all is well.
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
  // Evicts, oldest first, while the store exceeds `max_bytes` or an entry is older than
  // `oldest_us`. Each batch is a transaction of its own, so that hits are served in between.
  absl::StatusOr<v1::GcResponse> Evict(int64_t max_bytes, int64_t oldest_us);
  // Microseconds since the epoch, never the same twice.
  int64_t Tick();

  Database& database_;
  const int64_t max_bytes_;
  std::atomic<int64_t> evictions_ = 0;
  std::atomic<PutOutcome> latest_put_ = PutOutcome::kKept;
  std::mutex uses_mutex_;
  std::unordered_map<int64_t, Uses> unwritten_uses_;  // By row.
  int64_t last_tick_ = 0;
};

}  // namespace kiln::cache
