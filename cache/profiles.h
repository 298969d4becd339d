#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cache/database.h"
#include "kiln/v1/calibration.pb.h"

namespace kiln::cache {

// These are calibrated cost models, one for each GPU model and cost model name. A damaged one reads
// as absent. It is thread-safe.
class Profiles {
 public:
  explicit Profiles(Database& database) : database_(database) {}

  // Stores all of them or none.
  absl::Status Put(const std::vector<v1::Profile>& profiles);
  std::optional<v1::Profile> Find(const std::string& gpu_model, const std::string& name);
  absl::StatusOr<std::vector<v1::Profile>> List();
  // Does the same, but fails with DataLoss if one is damaged.
  absl::StatusOr<std::vector<v1::Profile>> ListWhole();
  // An empty `name` matches all of the card's. Returns how many there were.
  absl::StatusOr<int64_t> Remove(const std::string& gpu_model, const std::string& name);

 private:
  struct Selection {
    std::vector<v1::Profile> sound;
    bool met_damage = false;
  };

  absl::StatusOr<Selection> Select(const char* statement, sql::Values values);

  Database& database_;
};

}  // namespace kiln::cache
