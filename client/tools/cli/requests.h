#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/cli/key_flags.h"
#include "client/tools/support/daemon.h"
#include "client/tools/support/dimensions.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::tools::cli {

// One problem over a range of M.
struct Request {
  // For errors, such as "shapes.csv, line 3".
  std::string origin;
  // Its own M is ignored.
  v1::RequestKey key;
  Range m;
  // Of the plan that serves the range, once resolved.
  int kernels = 0;

  v1::RequestKey KeyAt(int64_t at_m) const;
  v1::GetPlanRequest PlanRequest() const;
};

// The rows of a shapes file's content. `defaults` gives what a row leaves out.
absl::StatusOr<std::vector<Request>> ParseRequests(const std::string& name,
                                                   const std::string& content,
                                                   const v1::RequestKey& defaults);

absl::StatusOr<std::vector<Request>> ReadRequests(const std::string& path,
                                                  const v1::RequestKey& defaults);

// From the shapes file at `path`, or if that is empty from `--shape`.
absl::StatusOr<std::vector<Request>> ReadRequests(const std::string& path, const KeyFlags& flags);

// Each request once for each of `sm_counts`, or as it is if there are none.
std::vector<Request> ForEachSmCount(const std::vector<Request>& requests,
                                    const std::vector<int32_t>& sm_counts);

// Has the daemon check and normalise every request, and drops repeats. Compiles nothing. The error
// names each bad request by its origin.
absl::StatusOr<std::vector<Request>> Resolve(Daemon& daemon, std::vector<Request> requests);

// What stands for a range where each M costs GPU time: its ends and the powers of two between.
std::vector<int64_t> SampleRange(const Range& range);

}  // namespace kiln::tools::cli
