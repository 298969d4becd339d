#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/support/daemon.h"
#include "client/tools/support/request.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::tools::cli {

v1::GetPlanRequest PlanRequestFor(const Request& request);

// Repeats each request for each of `sm_counts`, if there are any.
std::vector<Request> ForEachSmCount(const std::vector<Request>& requests,
                                    const std::vector<int32_t>& sm_counts);

// Has the daemon check and normalise every request, and drops repeats. It compiles nothing. The
// error names each bad request by its origin.
absl::StatusOr<std::vector<Request>> Resolve(Daemon& daemon, std::vector<Request> requests);

}  // namespace kiln::tools::cli
