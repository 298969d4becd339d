#include "client/tools/cli/requests.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "client/tools/support/files.h"
#include "client/tools/support/parallel.h"
#include "client/tools/support/shapes_file.h"
#include "client/tools/support/text.h"

namespace kiln::tools::cli {
namespace {

absl::Status ResolveOne(Daemon& daemon, Request& request) {
  KILN_ASSIGN_OR_RETURN(const auto plan, daemon.Call<v1::GetPlanResponse>(request.PlanRequest()));
  std::set<uint32_t> artifacts;
  for (const auto& segment : plan.segments()) artifacts.insert(segment.artifact());
  request.key = plan.key();
  request.kernels = static_cast<int>(artifacts.size());
  return absl::OkStatus();
}

}  // namespace

v1::RequestKey Request::KeyAt(int64_t at_m) const {
  v1::RequestKey result = key;
  result.mutable_shape()->set_m(at_m);
  return result;
}

v1::GetPlanRequest Request::PlanRequest() const {
  v1::GetPlanRequest call;
  *call.mutable_key() = key;
  call.mutable_range()->set_first(m.first);
  call.mutable_range()->set_last(m.last);
  return call;
}

absl::StatusOr<std::vector<Request>> ParseRequests(const std::string& name,
                                                   const std::string& content,
                                                   const v1::RequestKey& defaults) {
  KILN_ASSIGN_OR_RETURN(const ShapesFile file, ParseShapesFile(name, content));
  for (const std::string& note : file.notes) Note(note);
  std::vector<Request> requests;
  requests.reserve(file.rows.size());
  for (const ShapeRow& row : file.rows) {
    requests.push_back(
        {absl::StrCat(name, ", line ", row.line), row.Key(defaults), row.dimensions.m});
  }
  return requests;
}

absl::StatusOr<std::vector<Request>> ReadRequests(const std::string& path,
                                                  const v1::RequestKey& defaults) {
  KILN_ASSIGN_OR_RETURN(const std::string content, ReadInput(path, kMaxShapesFileBytes));
  return ParseRequests(path, content, defaults);
}

absl::StatusOr<std::vector<Request>> ReadRequests(const std::string& path, const KeyFlags& flags) {
  if (path.empty() != flags.has_shape()) {
    return absl::InvalidArgumentError("give either a shapes file or --shape");
  }
  if (!path.empty()) return ReadRequests(path, flags.Key());
  KILN_ASSIGN_OR_RETURN(const Dimensions dimensions, ParseShape(flags.shape()));
  return std::vector<Request>{
      {flags.shape(), ShapeRow{.dimensions = dimensions}.Key(flags.Key()), dimensions.m}};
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

std::vector<int64_t> SampleRange(const Range& range) {
  std::vector<int64_t> values = {range.first};
  for (int64_t power = 1; power < range.last; power *= 2) {
    if (power > range.first) values.push_back(power);
  }
  if (range.last > range.first) values.push_back(range.last);
  return values;
}

}  // namespace kiln::tools::cli
