#pragma once

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace kiln::tools {

// Runs `call`, which asks something of the daemon, for each index below `count`: started in order,
// enough at once to keep every worker busy, and too few to flood the daemon. Once one finds the
// daemon lost, those not yet started get the same error.
std::vector<absl::Status> CallForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> call);

}  // namespace kiln::tools
