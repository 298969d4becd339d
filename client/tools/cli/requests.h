#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/support/daemon.h"
#include "client/tools/support/request.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::tools::cli {

v1::GetPlanRequest PlanRequestFor(const Request& request);

// Each request once for each of `sm_counts`, or as it is if there are none.
std::vector<Request> ForEachSmCount(const std::vector<Request>& requests,
                                    const std::vector<int32_t>& sm_counts);

// Has the daemon check and normalise every request, and drops repeats. Compiles nothing. The error
// names each bad request by its origin.
absl::StatusOr<std::vector<Request>> Resolve(Daemon& daemon, std::vector<Request> requests);

}  // namespace kiln::tools::cli
