#include "daemon/frontends/builtin/builtin_kernels.h"

#include <map>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "kernels/core/registry.h"
#include "proto/causes.h"

namespace kiln::daemon {
namespace {

using Segment = kernels::Plan::Segment;

absl::Status CheckRange(int64_t first, int64_t last) {
  if (0 <= first && first <= last && last <= kernels::kMaxM) return absl::OkStatus();
  const std::string asked = first == last ? absl::StrCat(first) : absl::StrCat(first, "..", last);
  return absl::InvalidArgumentError(absl::StrCat(
      "m = ", asked,
      first > last ? " runs backwards" : absl::StrCat(" is outside 0..", kernels::kMaxM)));
}

void SetRange(const Segment& segment, v1::MRange& range) {
  range.set_first(segment.first_m);
  range.set_last(segment.last_m);
}

// Fills what the answers about one m have in common, and returns the job that serves it.
template <typename Response>
absl::StatusOr<std::shared_ptr<const KeyedJob>> Choose(const Resolution& resolution, int64_t m,
                                                       Response& response) {
  KILN_RETURN_IF_ERROR(CheckRange(m, m));
  const Segment& segment = resolution.plan->SegmentFor(m);
  *response.mutable_key() = resolution.key;
  response.mutable_key()->mutable_shape()->set_m(m);
  *response.mutable_variant() = resolution.plan->VariantOf(segment);
  SetRange(segment, *response.mutable_range());
  return resolution.plan->JobOf(segment);
}

// Fills `response` with the part of a plan that serves a range, and returns its distinct jobs.
absl::StatusOr<std::vector<std::shared_ptr<const KeyedJob>>> Slice(const KeyedPlan& plan,
                                                                   int64_t first_m, int64_t last_m,
                                                                   v1::GetPlanResponse& response) {
  KILN_RETURN_IF_ERROR(CheckRange(first_m, last_m));
  std::vector<std::shared_ptr<const KeyedJob>> jobs;
  std::map<int, uint32_t> variants;  // These map the plan's indices to the response's.
  std::map<int, uint32_t> sources;
  for (const Segment& segment : plan.segments()) {
    if (segment.last_m < first_m || segment.first_m > last_m) continue;
    const auto [variant, new_variant] = variants.emplace(segment.variant, variants.size());
    if (new_variant) *response.add_variants() = plan.VariantOf(segment);
    const auto [source, new_source] = sources.emplace(segment.source, sources.size());
    if (new_source) jobs.push_back(plan.JobOf(segment));
    v1::GetPlanResponse::Segment& out = *response.add_segments();
    SetRange(segment, *out.mutable_range());
    out.set_variant(variant->second);
    out.set_artifact(source->second);
  }
  return jobs;
}

// The provider's InvalidArgument is a source that does not compile. The caller did not write it.
template <typename Value>
absl::StatusOr<Value> Blameless(absl::StatusOr<Value> fetched) {
  if (!absl::IsInvalidArgument(fetched.status())) return fetched;
  absl::Status error = absl::AbortedError(
      absl::StrCat("a built-in kernel does not compile:\n", fetched.status().message()));
  error.SetPayload(kCauseTrailer, absl::Cord(kCompileFailed));
  return error;
}

void AddHashed(const std::string& name, const std::string& value, v1::ExplainResponse& response) {
  v1::ExplainResponse::HashedInput& input = *response.add_hashed();
  input.set_name(name);
  const bool fits_a_line = value.size() <= 100 && value.find('\n') == std::string::npos;
  input.set_value(fits_a_line ? value
                              : absl::StrCat(value.size(), " bytes, sha256 ", Sha256Hex(value)));
}

}  // namespace

v1::ListFamiliesResponse BuiltinKernels::ListFamilies() {
  v1::ListFamiliesResponse response;
  for (const kernels::Family& family : kernels::Registered().families) {
    *response.add_families() = family.description;
  }
  return response;
}

absl::StatusOr<v1::OpenResponse> BuiltinKernels::Open(const v1::OpenRequest& request) {
  KILN_ASSIGN_OR_RETURN(const auto problem, kernels::ParseProblem(request.key()));
  kernels::RecipeBuilder builder;
  problem->DeclareOperands(builder);
  v1::OpenResponse response;
  *response.mutable_key() = problem->request.key;
  *response.mutable_signature() = builder.signature();
  return response;
}

void BuiltinKernels::Record(const Resolution& resolution, int64_t first_m, int64_t last_m,
                            const v1::FetchOptions& options, const Caller& caller) {
  // A calibration forces thousands of tiles that no server will ask for.
  if (!resolution.key.force_tile().empty()) return;
  history_.Record({.kind = kHistoryKind,
                   .request = resolution.key.SerializeAsString(),
                   .label = resolution.problem->Describe(),
                   .first_m = first_m,
                   .last_m = last_m,
                   .launch_path_requests = options.on_launch_path() ? 1 : 0,
                   .owner = caller.uid});
}

absl::StatusOr<v1::GetKernelResponse> BuiltinKernels::GetKernel(const v1::GetKernelRequest& request,
                                                                const Caller& caller) {
  const int64_t m = request.key().shape().m();
  KILN_ASSIGN_OR_RETURN(const Resolution resolution, planner_.Resolve(request.key()));
  v1::GetKernelResponse response;
  KILN_ASSIGN_OR_RETURN(const auto keyed, Choose(resolution, m, response));
  const KeyedPlan& plan = *resolution.plan;
  const v1::FetchOptions& options = request.options();
  const auto start_the_rest = [&](bool missed) {
    if (!options.on_launch_path() || !resolution.key.force_tile().empty()) return;
    // A later miss means that they found no room, were evicted or have a new compiler.
    if (plan.NoteLaunch() || missed) {
      provider_.StartAhead(plan.AllJobs(), options.driver_version(), caller);
    }
  };
  KILN_ASSIGN_OR_RETURN(
      *response.mutable_artifact(),
      Blameless(std::move(provider_.FetchEach({&keyed, 1}, options, caller, start_the_rest)[0])));
  Record(resolution, m, m, options, caller);
  return response;
}

absl::StatusOr<v1::GetPlanResponse> BuiltinKernels::GetPlan(const v1::GetPlanRequest& request,
                                                            const Caller& caller) {
  const int64_t first_m = request.range().first();
  const int64_t last_m = request.has_range() ? request.range().last() : kernels::kMaxM;
  v1::RequestKey key = request.key();
  key.mutable_shape()->clear_m();
  KILN_ASSIGN_OR_RETURN(const Resolution resolution, planner_.Resolve(key));
  v1::GetPlanResponse response;
  *response.mutable_key() = resolution.key;
  KILN_ASSIGN_OR_RETURN(const auto jobs, Slice(*resolution.plan, first_m, last_m, response));
  if (!request.compile()) {
    if (request.announce() &&
        provider_.StartAhead(jobs, request.options().driver_version(), caller)) {
      Record(resolution, first_m, last_m, request.options(), caller);
    }
    return response;
  }
  KILN_ASSIGN_OR_RETURN(auto artifacts,
                        Blameless(provider_.FetchAll(jobs, request.options(), caller)));
  Record(resolution, first_m, last_m, request.options(), caller);
  for (v1::Artifact& artifact : artifacts) *response.add_artifacts() = std::move(artifact);
  return response;
}

absl::StatusOr<v1::ExplainResponse> BuiltinKernels::Explain(const v1::ExplainRequest& request) {
  const int64_t m = request.key().shape().m();
  KILN_ASSIGN_OR_RETURN(const Resolution resolution,
                        planner_.Resolve(request.key(), request.trial_coefficients()));
  v1::ExplainResponse response;
  KILN_ASSIGN_OR_RETURN(const auto keyed, Choose(resolution, m, response));
  for (auto& candidate : kernels::RankCandidates(*resolution.problem, m, resolution.cost_model)) {
    *response.add_candidates() = std::move(candidate);
  }
  *response.mutable_cost_model() = resolution.cost_model;
  response.set_source(keyed->job.prefix + keyed->job.body);
  response.set_source_key(keyed->source_key);
  const Provider::Presence presence = provider_.Peek(*keyed);
  response.set_compiler_build(presence.compiler_build);
  response.set_cached(presence.cached);
  for (const cache::KeyInput& input : KeyInputs(keyed->job, HeadersDigest(*keyed->job.headers))) {
    AddHashed(input.name, input.value, response);
  }
  for (const auto& [name, content] : *keyed->job.headers) {
    AddHashed("header " + name, content, response);
  }
  return response;
}

absl::StatusOr<std::vector<v1::Artifact>> BuiltinKernels::Replay(const cache::History::Entry& entry,
                                                                 const Caller& caller) {
  v1::RequestKey key;
  if (!key.ParseFromString(entry.request)) return absl::DataLossError("the entry is damaged");
  KILN_ASSIGN_OR_RETURN(const Resolution resolution, planner_.Resolve(key));
  v1::GetPlanResponse unused;
  KILN_ASSIGN_OR_RETURN(const auto jobs,
                        Slice(*resolution.plan, entry.first_m, entry.last_m, unused));
  v1::FetchOptions options;
  options.set_prewarm(true);
  options.set_omit_cubins(true);
  return Blameless(provider_.FetchAll(jobs, options, caller));
}

}  // namespace kiln::daemon
