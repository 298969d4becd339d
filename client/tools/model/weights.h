#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/model/config.h"

namespace kiln::tools::model {

// Returns "fp8" or "bf16", for the kernels that the checkpoint's linear layers run on. Fails for a
// quantisation that has none. Adds to `notes` what the answer leaves out.
absl::StatusOr<std::string> WeightDtype(const Config& config, std::vector<std::string>& notes);

// Returns the error for weights that are `how`, such as "quantised with awq".
absl::Status UnservedWeights(absl::string_view how);

}  // namespace kiln::tools::model
