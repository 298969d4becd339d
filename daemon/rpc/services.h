#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "daemon/frontends/builtin/builtin_kernels.h"
#include "daemon/frontends/builtin/cost_models.h"
#include "daemon/frontends/sources/user_sources.h"
#include "daemon/rpc/administration.h"
#include "daemon/rpc/call_counts.h"
#include "daemon/rpc/gate.h"
#include "daemon/rpc/monitor.h"

// gRPC in and out. The only thing decided here is which calls need an admin.
namespace kiln::daemon {

std::unique_ptr<grpc::Service> MakeKernelsService(Gate& gate, BuiltinKernels& kernels,
                                                  CallCounts& calls);
std::unique_ptr<grpc::Service> MakeSourcesService(Gate& gate, sources::UserSources& sources);
std::unique_ptr<grpc::Service> MakeCalibrationService(Gate& gate, CostModels& cost_models);
std::unique_ptr<grpc::Service> MakeAdminService(Gate& gate, Administration& administration,
                                                Monitor& monitor);

}  // namespace kiln::daemon
