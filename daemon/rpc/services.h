#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>
#include <vector>

#include "daemon/frontends/builtin/builtin_kernels.h"
#include "daemon/frontends/builtin/cost_models.h"
#include "daemon/frontends/commands/commands.h"
#include "daemon/frontends/sources/user_sources.h"
#include "daemon/rpc/administration.h"
#include "daemon/rpc/call_counts.h"
#include "daemon/rpc/gate.h"
#include "daemon/rpc/monitor.h"

namespace kiln::daemon {

// These answer the calls, and must outlive the services.
struct Handlers {
  Gate& gate;
  BuiltinKernels& kernels;
  sources::UserSources& sources;
  commands::Commands& commands;
  CostModels& cost_models;
  CallCounts& calls;
  Monitor& monitor;
  Administration& administration;
};

// Returns every gRPC service. The only thing decided here is which calls need an admin.
std::vector<std::unique_ptr<grpc::Service>> MakeServices(const Handlers& handlers);

}  // namespace kiln::daemon
