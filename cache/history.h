#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cache/database.h"

namespace kiln::cache {

// What the node has been asked for, kept apart from the cubins so that it can be asked again after
// an upgrade has changed every key. Thread-safe.
class History {
 public:
  struct Entry {
    std::string kind;     // Names the service that can replay `request`.
    std::string request;  // A serialized message of that service.
    std::string label;
    int64_t first_m = 0;
    int64_t last_m = 0;
    int64_t launch_path_requests = 0;
    int64_t requests = 1;
    int64_t last_us = 0;  // Set by Record.
    int64_t id = 0;       // Set by the database.
  };

  // The most recent entries are kept, within both limits.
  struct Limits {
    int64_t entries = 10'000;
    int64_t bytes = int64_t{64} << 20;
  };

  History(Database& database, Limits limits) : database_(database), limits_(limits) {}

  // Merges with an entry of the same kind and request. Stays in memory until the next Flush.
  void Record(Entry entry);
  void Flush();

  // Most recent first. Leaves `request` empty unless the entry is of `open_kind`.
  absl::StatusOr<std::vector<Entry>> List(const std::string& open_kind);
  absl::StatusOr<Entry> Find(int64_t id);

 private:
  Database& database_;
  const Limits limits_;
  std::mutex mutex_;
  std::map<std::string, Entry> unwritten_;  // By digest.
  size_t unwritten_bytes_ = 0;
};

}  // namespace kiln::cache
