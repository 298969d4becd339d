#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "daemon/administration.h"
#include "daemon/builtin_kernels.h"
#include "daemon/call_counts.h"
#include "daemon/cost_models.h"
#include "daemon/gate.h"
#include "daemon/monitor.h"

// gRPC in and out. The only thing decided here is which calls need an admin.
namespace kiln::daemon {

std::unique_ptr<grpc::Service> MakeKernelsService(Gate& gate, BuiltinKernels& kernels,
                                                  CallCounts& calls);
std::unique_ptr<grpc::Service> MakeCalibrationService(Gate& gate, CostModels& cost_models);
std::unique_ptr<grpc::Service> MakeAdminService(Gate& gate, Administration& administration,
                                                Monitor& monitor);

}  // namespace kiln::daemon
