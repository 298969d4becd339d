#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "client/tools/model/config.h"
#include "client/tools/model/rank.h"

// Each adds to `rank` the layers of its kind that the config describes, and names those that it
// cannot describe rather than guess. It fails only for a field or a split that no engine accepts.
// `hidden` is `hidden_size`.
namespace kiln::tools::model {

// Adds softmax attention, its indexer, and the layers that take attention's place in hybrid models.
absl::Status AddAttentionLayers(const Config& config, int64_t hidden, Rank& rank);

// Adds dense MLPs, and shared and routed experts.
absl::Status AddFeedForwardLayers(const Config& config, int64_t hidden, Rank& rank);

}  // namespace kiln::tools::model
