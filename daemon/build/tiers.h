#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cache/bundle.h"
#include "cache/database.h"
#include "cache/history.h"
#include "cache/profiles.h"
#include "cache/remote.h"
#include "cache/store.h"

namespace kiln::daemon {

// This is everything that the daemon remembers, and every place where a cubin may already be.
struct Tiers {
  Tiers(const std::string& directory, int64_t max_bytes)
      : database(directory), store(database, max_bytes) {}

  // Writes what hits have only counted in memory.
  void Flush() {
    store.FlushUses();
    history.Flush();
  }

  // Evicts, erases the users' sources that `request` covers, and gives the space back, even on a
  // full disk. The history's entries of `open_kind` hold no source.
  absl::StatusOr<v1::GcResponse> Gc(const v1::GcRequest& request, const std::string& open_kind);

  cache::Database database;
  cache::Store store;
  cache::History history{database, {}};
  cache::Profiles profiles{database};
  std::vector<std::unique_ptr<cache::Bundle>> bundles;
  std::unique_ptr<cache::Remote> remote;  // It may be null.
};

}  // namespace kiln::daemon
