#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/rpc/monitor.h"

namespace kiln::daemon {

// Serves /metrics for Prometheus until the result is destroyed, and logs the port.
absl::StatusOr<std::shared_ptr<void>> ServeMetrics(Monitor& monitor, const std::string& address,
                                                   int port);

}  // namespace kiln::daemon
