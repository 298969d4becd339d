#include "kernels/core/registry.h"

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace kiln::kernels {

// The build writes a KILN_FAMILY(folder) for each registered folder.
#define KILN_FAMILY(folder) \
  namespace folder {        \
  void Register(Registry&); \
  }
#include "families.inc"
#undef KILN_FAMILY

const Registry& Registered() {
  static const Registry kRegistry = [] {
    Registry registry;
#define KILN_FAMILY(folder) folder::Register(registry);
#include "families.inc"
#undef KILN_FAMILY
    return registry;
  }();
  return kRegistry;
}

absl::StatusOr<std::shared_ptr<const Problem>> ParseProblem(const v1::RequestKey& key) {
  std::vector<std::string> names;
  for (const Family& family : Registered().families) {
    if (key.op().empty() || Spells(key.op(), family.description.op())) {
      KILN_ASSIGN_OR_RETURN(Request request, Request::Parse(key, family.description));
      return family.parse(std::move(request));
    }
    names.push_back(family.description.op().name());
  }
  return absl::InvalidArgumentError(
      absl::StrCat("op ", Quote(key.op()), " is not valid: use ", absl::StrJoin(names, ", ")));
}

v1::CostModel DefaultCostModel(const Problem& problem) {
  const std::string name = problem.CostModelName();
  for (const v1::CostModel& model : Registered().cost_models) {
    if (model.name() == name) return model;
  }
  v1::CostModel estimate;
  estimate.add_feature_names("estimate");
  estimate.add_coefficients(1);
  return estimate;
}

std::span<const Header> DeviceHeaders() {
  static const std::array kHeaders = {
#include "device_headers.inc"
  };
  return kHeaders;
}

}  // namespace kiln::kernels
