#include "client/tools/cli/requests.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "client/tools/cli/key_flags.h"
#include "client/tools/support/parallel.h"
#include "client/tools/support/text.h"

namespace kiln::tools::cli {
namespace {

absl::Status ResolveOne(Daemon& daemon, Request& request) {
  KILN_ASSIGN_OR_RETURN(const auto plan, daemon.Call<v1::GetPlanResponse>(PlanRequestFor(request)));
  std::set<uint32_t> artifacts;
  for (const auto& segment : plan.segments()) artifacts.insert(segment.artifact());
  request.key = plan.key();
  request.kernels = static_cast<int>(artifacts.size());
  return absl::OkStatus();
}

}  // namespace

v1::GetPlanRequest PlanRequestFor(const Request& request) {
  v1::GetPlanRequest call;
  *call.mutable_key() = request.key;
  call.mutable_range()->set_first(request.m.first);
  call.mutable_range()->set_last(request.m.last);
  return call;
}

std::vector<Request> ForEachSmCount(const std::vector<Request>& requests,
                                    const std::vector<int32_t>& sm_counts) {
  if (sm_counts.empty()) return requests;
  std::vector<Request> all;
  for (const int32_t sm_count : sm_counts) {
    for (const Request& request : requests) all.emplace_back(request).key.set_sm_count(sm_count);
  }
  return all;
}

absl::StatusOr<std::vector<Request>> Resolve(Daemon& daemon, std::vector<Request> requests) {
  KILN_RETURN_IF_ERROR(daemon.Connect());
  if (requests.empty()) return requests;
  const v1::RequestKey first_typed = requests.front().key;
  const std::vector<absl::Status> statuses =
      CallForEach(requests.size(), [&](size_t i) { return ResolveOne(daemon, requests[i]); });

  std::vector<Request> resolved;
  std::set<std::string> seen;
  std::vector<std::string> errors;
  for (size_t i = 0; i < requests.size(); ++i) {
    Request& request = requests[i];
    if (IsDaemonLost(statuses[i])) return statuses[i];
    if (!statuses[i].ok()) {
      errors.push_back(absl::StrCat(request.origin, ": ", statuses[i].message()));
    } else if (seen.insert(FormatRange(request.m) + request.key.SerializeAsString()).second) {
      resolved.push_back(std::move(request));
    }
  }
  KILN_RETURN_IF_ERROR(JoinErrors(absl::StatusCode::kInvalidArgument, errors));
  NoteAssumedGpu(first_typed, resolved.front().key);
  return resolved;
}

}  // namespace kiln::tools::cli
