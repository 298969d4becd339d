#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "cache/database.h"
#include "cache/owner.h"

namespace kiln::cache {

// This is what the node has been asked for, kept apart from the cubins so that it can be asked
// again after an upgrade has changed every key. Requests of one kind, the open kind, hold nothing
// private; the others hold users' sources. It is thread-safe.
class History {
 public:
  struct Entry {
    std::string kind;     // It names the service that can replay `request`.
    std::string request;  // It is a serialized message of that service.
    std::string label;
    int64_t first_m = 0;
    int64_t last_m = 0;
    int64_t launch_path_requests = 0;
    Owner owner = kUnknownUser;  // If several asked, it is the latest.
    int64_t requests = 1;
    int64_t last_us = 0;  // Record sets it.
    int64_t id = 0;       // The database sets it.
  };

  // Each kind has these to itself. Past them, the owner who holds the largest part of either loses
  // its oldest entries.
  struct Limits {
    int64_t entries = 10'000;
    int64_t bytes = int64_t{64} << 20;
  };

  History(Database& database, Limits limits) : database_(database), limits_(limits) {}

  // Merges with the owner's entry of the same kind and request. It stays in memory until the next
  // Flush.
  void Record(Entry entry);
  void Flush();

  // These two read the open kind and what else `viewer` may see, with equal requests merged. The
  // list has the most recent first, and leaves `request` empty unless it is of the open kind.
  absl::StatusOr<std::vector<Entry>> List(const std::string& open_kind, const Viewer& viewer = {});
  absl::StatusOr<Entry> Find(int64_t id, const std::string& open_kind, const Viewer& viewer = {});

  // Erases the entries of other kinds that were last asked for before a time, and counts them.
  absl::StatusOr<int64_t> EraseSources(const std::string& open_kind, int64_t before_us);

 private:
  absl::Status Trim(sql::Connection& sql) const;

  Database& database_;
  const Limits limits_;
  // It guards a Flush from start to end, so that the next one finds its entries written.
  std::mutex flush_mutex_;
  std::mutex mutex_;
  // The keys are a digest and an owner.
  std::map<std::pair<std::string, Owner>, Entry> unwritten_ ABSL_GUARDED_BY(mutex_);
  size_t unwritten_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace kiln::cache
