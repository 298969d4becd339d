#include "daemon/frontends/builtin/cost_models.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "kernels/core/registry.h"

namespace kiln::daemon {
namespace {

absl::Status BadProfile(const v1::CostModel& model, absl::string_view cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("the profile of ", Quote(model.name()), " ", cause));
}

absl::Status CheckAgainst(const v1::CostModel& model, const v1::CostModel& shipped) {
  if (model.gpu_model().empty() || model.gpu_model().size() > kMaxGpuModelBytes) {
    return BadProfile(model,
                      absl::StrCat("needs a gpu_model of 1 to ", kMaxGpuModelBytes, " bytes"));
  }
  const auto& features = shipped.feature_names();
  if (!std::ranges::equal(model.feature_names(), features) ||
      model.coefficients_size() != features.size()) {
    return BadProfile(model, absl::StrCat("needs one coefficient for each of these features: ",
                                          absl::StrJoin(features, ", ")));
  }
  const auto usable = [](double value) { return std::isfinite(value) && value >= 0; };
  if (!std::ranges::all_of(model.coefficients(), usable) ||
      std::ranges::none_of(model.coefficients(), [](double value) { return value > 0; })) {
    return BadProfile(model, "has coefficients that are negative, not finite or all zero");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckProfile(const v1::CostModel& model) {
  std::vector<std::string> names;
  for (const v1::CostModel& shipped : kernels::Registered().cost_models) {
    if (shipped.name() == model.name()) return CheckAgainst(model, shipped);
    names.push_back(shipped.name());
  }
  return BadProfile(model,
                    absl::StrCat("is for none of the cost models ", absl::StrJoin(names, ", ")));
}

v1::CostModel CostModels::For(const kernels::Problem& problem, const std::string& gpu_model) {
  v1::CostModel shipped = kernels::DefaultCostModel(problem);
  if (gpu_model.empty()) return shipped;
  const auto applies = [&](const v1::Profile& profile) {
    return profile.model().gpu_model() == gpu_model && profile.model().name() == shipped.name() &&
           CheckAgainst(profile.model(), shipped).ok();
  };
  const std::optional<v1::Profile> stored = tiers_.profiles.Find(gpu_model, shipped.name());
  if (stored && applies(*stored)) return stored->model();
  for (const auto& bundle : tiers_.bundles) {
    for (const v1::Profile& profile : bundle->index().profiles()) {
      if (applies(profile)) return profile.model();
    }
  }
  return shipped;
}

absl::StatusOr<v1::ApplyProfilesResponse> CostModels::Apply(
    const v1::ApplyProfilesRequest& request) {
  const std::vector<v1::Profile> profiles(request.profiles().begin(), request.profiles().end());
  for (const v1::Profile& profile : profiles) KILN_RETURN_IF_ERROR(CheckProfile(profile.model()));
  KILN_RETURN_IF_ERROR(tiers_.profiles.Put(profiles));
  for (const v1::Profile& profile : profiles) {
    log::Info("profile_applied",
              {{"gpu_model", profile.model().gpu_model()}, {"cost_model", profile.model().name()}});
  }
  return v1::ApplyProfilesResponse();
}

absl::StatusOr<v1::ListProfilesResponse> CostModels::List() {
  KILN_ASSIGN_OR_RETURN(std::vector<v1::Profile> profiles, tiers_.profiles.List());
  for (const auto& bundle : tiers_.bundles) {
    const auto& bundled = bundle->index().profiles();
    profiles.insert(profiles.end(), bundled.begin(), bundled.end());
  }
  v1::ListProfilesResponse response;
  std::set<std::pair<std::string, std::string>> served;
  for (v1::Profile& profile : profiles) {
    const bool outdated = !CheckProfile(profile.model()).ok();
    if (!outdated && !served.emplace(profile.model().gpu_model(), profile.model().name()).second) {
      continue;
    }
    v1::ListProfilesResponse::Entry& entry = *response.add_entries();
    entry.set_outdated(outdated);
    *entry.mutable_profile() = std::move(profile);
  }
  return response;
}

absl::StatusOr<v1::RemoveProfilesResponse> CostModels::Remove(
    const v1::RemoveProfilesRequest& request) {
  KILN_ASSIGN_OR_RETURN(const int64_t removed,
                        tiers_.profiles.Remove(request.gpu_model(), request.cost_model()));
  if (removed == 0) {
    return absl::NotFoundError(absl::StrCat(
        "the store holds no such profile for ", Quote(request.gpu_model()),
        tiers_.bundles.empty() ? "" : "; one in a --bundle file goes only with that file"));
  }
  v1::RemoveProfilesResponse response;
  response.set_removed(removed);
  return response;
}

}  // namespace kiln::daemon
