#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "daemon/build/tiers.h"
#include "daemon/main/config.h"

namespace kiln::daemon {

// Fails on the operator's mistakes, such as a damaged bundle or a bad URL, and never on the state
// of the store or the remote server.
absl::StatusOr<std::unique_ptr<Tiers>> OpenTiers(const Config& config);

}  // namespace kiln::daemon
