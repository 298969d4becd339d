#include "daemon/frontends/builtin/planner.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/core/registry.h"

namespace kiln::daemon {

Planner::Planner(CostModels& cost_models, compiler::Headers headers)
    : cost_models_(cost_models), headers_(std::move(headers)) {}

absl::StatusOr<Resolution> Planner::Resolve(const v1::RequestKey& key,
                                            absl::Span<const double> trial_coefficients) {
  if (key.gpu_model().size() > kMaxGpuModelBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("gpu_model is longer than ", kMaxGpuModelBytes, " bytes"));
  }
  KILN_ASSIGN_OR_RETURN(const compiler::Backend backend, ParseBackend(key.compiler()));
  Resolution resolution;
  KILN_ASSIGN_OR_RETURN(resolution.problem, kernels::ParseProblem(key));
  resolution.cost_model = cost_models_.For(*resolution.problem, key.gpu_model());
  if (!trial_coefficients.empty()) {
    resolution.cost_model.mutable_coefficients()->Assign(trial_coefficients.begin(),
                                                         trial_coefficients.end());
    KILN_RETURN_IF_ERROR(CheckProfile(resolution.cost_model));
  }
  resolution.key = resolution.problem->request.key;
  resolution.key.set_compiler(BackendName(backend));
  KILN_ASSIGN_OR_RETURN(resolution.plan, Recall(resolution, backend));
  resolution.key.set_gpu_model(key.gpu_model());
  return resolution;
}

absl::StatusOr<std::shared_ptr<const KeyedPlan>> Planner::Recall(const Resolution& resolution,
                                                                 compiler::Backend backend) {
  const std::string name =
      absl::StrCat(resolution.key.ByteSizeLong(), ":", resolution.key.SerializeAsString(),
                   resolution.cost_model.SerializeAsString());
  if (auto known = plans_.Find(name)) return *std::move(known);
  const std::lock_guard lock(planning_[std::hash<std::string>()(name) % planning_.size()]);
  if (auto known = plans_.Find(name)) return *std::move(known);

  KILN_ASSIGN_OR_RETURN(kernels::Plan plan,
                        kernels::MakePlan(*resolution.problem, resolution.cost_model));
  const auto [headers, digest] = headers_.IncludedBy(plan.sources.front().prefix);
  compiler::Job common = {.backend = backend, .arch = resolution.key.arch(), .headers = headers};
  auto keyed = std::make_shared<const KeyedPlan>(std::move(plan), std::move(common), digest);
  plans_.Insert(name, keyed, keyed->bytes() + 2 * name.size());
  return keyed;
}

}  // namespace kiln::daemon
