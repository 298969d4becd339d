#include "cache/profiles.h"

#include <utility>

#include "base/sha256.h"
#include "base/status_macros.h"

namespace kiln::cache {
namespace {

constexpr const char* kSelectAllProfiles =
    "SELECT digest, profile FROM profiles ORDER BY gpu_model, name";

}  // namespace

absl::Status Profiles::Put(const std::vector<v1::Profile>& profiles) {
  return database_.Transact([&](sql::Connection& sql) {
    for (const v1::Profile& profile : profiles) {
      const std::string bytes = profile.SerializeAsString();
      KILN_RETURN_IF_ERROR(sql.Run("INSERT OR REPLACE INTO profiles VALUES (?, ?, ?, ?)",
                                   {profile.model().gpu_model(), profile.model().name(),
                                    Sha256Hex(bytes), sql::Blob{bytes}}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Profiles::Selection> Profiles::Select(const char* statement, sql::Values values) {
  Selection selection;
  KILN_RETURN_IF_ERROR(database_.ForEach(statement, values, [&](const sql::Row& row) {
    const std::string bytes = row.Bytes(1);
    v1::Profile profile;
    if (row.Bytes(0) == Sha256Hex(bytes) && profile.ParseFromString(bytes)) {
      selection.sound.push_back(std::move(profile));
    } else {
      selection.met_damage = true;
    }
  }));
  return selection;
}

std::optional<v1::Profile> Profiles::Find(const std::string& gpu_model, const std::string& name) {
  auto found = Select("SELECT digest, profile FROM profiles WHERE gpu_model = ? AND name = ?",
                      {gpu_model, name});
  if (!found.ok() || found->sound.empty()) return std::nullopt;
  return std::move(found->sound.front());
}

absl::StatusOr<std::vector<v1::Profile>> Profiles::List() {
  KILN_ASSIGN_OR_RETURN(Selection selection, Select(kSelectAllProfiles, {}));
  return std::move(selection.sound);
}

absl::StatusOr<std::vector<v1::Profile>> Profiles::ListWhole() {
  KILN_ASSIGN_OR_RETURN(Selection selection, Select(kSelectAllProfiles, {}));
  if (!selection.met_damage) return std::move(selection.sound);
  return absl::DataLossError("a stored profile is damaged: calibrate again, or remove it");
}

absl::StatusOr<int64_t> Profiles::Remove(const std::string& gpu_model, const std::string& name) {
  int64_t removed = 0;
  KILN_RETURN_IF_ERROR(database_.Transact([&](sql::Connection& sql) {
    return sql.ForEach("DELETE FROM profiles WHERE gpu_model = ? AND ? IN (name, '') RETURNING 1",
                       {gpu_model, name}, [&](const sql::Row&) { ++removed; });
  }));
  return removed;
}

}  // namespace kiln::cache
