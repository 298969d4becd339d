#include "daemon/rpc/services.h"

#include <unistd.h>

#include <csignal>

#include "kiln/v1/admin.grpc.pb.h"
#include "kiln/v1/calibration.grpc.pb.h"
#include "kiln/v1/kernels.grpc.pb.h"
#include "kiln/v1/sources.grpc.pb.h"

namespace kiln::daemon {
namespace {

using grpc::ServerContext;
using grpc::Status;

class KernelsService final : public v1::Kernels::Service {
 public:
  KernelsService(Gate& gate, BuiltinKernels& kernels, CallCounts& calls)
      : gate_(gate), kernels_(kernels), calls_(calls) {}

  Status ListFamilies(ServerContext* context, const v1::ListFamiliesRequest* /*request*/,
                      v1::ListFamiliesResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, [&](const Caller&) {
      *response = BuiltinKernels::ListFamilies();
      return absl::OkStatus();
    });
  }

  Status Open(ServerContext* context, const v1::OpenRequest* request,
              v1::OpenResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, response,
                       [&](const Caller&) { return BuiltinKernels::Open(*request); });
  }

  Status GetKernel(ServerContext* context, const v1::GetKernelRequest* request,
                   v1::GetKernelResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, response,
                       [&](const Caller& caller) { return kernels_.GetKernel(*request, caller); });
  }

  Status GetPlan(ServerContext* context, const v1::GetPlanRequest* request,
                 v1::GetPlanResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, response,
                       [&](const Caller& caller) { return kernels_.GetPlan(*request, caller); });
  }

  Status Explain(ServerContext* context, const v1::ExplainRequest* request,
                 v1::ExplainResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, response,
                       [&](const Caller&) { return kernels_.Explain(*request); });
  }

  Status ReportCalls(ServerContext* context, const v1::ReportCallsRequest* request,
                     v1::ReportCallsResponse* /*response*/) override {
    return gate_.Serve(context, Access::kAnyone,
                       [&](const Caller& caller) { return calls_.Add(*request, caller.uid); });
  }

 private:
  Gate& gate_;
  BuiltinKernels& kernels_;
  CallCounts& calls_;
};

class SourcesService final : public v1::Sources::Service {
 public:
  SourcesService(Gate& gate, sources::UserSources& sources) : gate_(gate), sources_(sources) {}

  Status Compile(ServerContext* context, const v1::CompileRequest* request,
                 v1::CompileResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, response,
                       [&](const Caller& caller) { return sources_.Compile(*request, caller); });
  }

 private:
  Gate& gate_;
  sources::UserSources& sources_;
};

class CalibrationService final : public v1::Calibration::Service {
 public:
  CalibrationService(Gate& gate, CostModels& cost_models)
      : gate_(gate), cost_models_(cost_models) {}

  Status ApplyProfiles(ServerContext* context, const v1::ApplyProfilesRequest* request,
                       v1::ApplyProfilesResponse* response) override {
    return gate_.Serve(context, Access::kAdmin, response,
                       [&](const Caller&) { return cost_models_.Apply(*request); });
  }

  Status ListProfiles(ServerContext* context, const v1::ListProfilesRequest* /*request*/,
                      v1::ListProfilesResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, response,
                       [&](const Caller&) { return cost_models_.List(); });
  }

  Status RemoveProfiles(ServerContext* context, const v1::RemoveProfilesRequest* request,
                        v1::RemoveProfilesResponse* response) override {
    return gate_.Serve(context, Access::kAdmin, response,
                       [&](const Caller&) { return cost_models_.Remove(*request); });
  }

 private:
  Gate& gate_;
  CostModels& cost_models_;
};

class AdminService final : public v1::Admin::Service {
 public:
  AdminService(Gate& gate, Administration& administration, Monitor& monitor)
      : gate_(gate), administration_(administration), monitor_(monitor) {}

  Status Stats(ServerContext* context, const v1::StatsRequest* request,
               v1::StatsResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, [&](const Caller& caller) {
      *response = monitor_.Stats(*request, caller);
      return absl::OkStatus();
    });
  }

  Status List(ServerContext* context, const v1::ListRequest* request,
              v1::ListResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, response, [&](const Caller& caller) {
      return administration_.List(*request, caller);
    });
  }

  Status Verify(ServerContext* context, const v1::VerifyRequest* /*request*/,
                v1::VerifyResponse* response) override {
    return gate_.Serve(context, Access::kAdmin, response,
                       [&](const Caller&) { return administration_.Verify(); });
  }

  Status Gc(ServerContext* context, const v1::GcRequest* request,
            v1::GcResponse* response) override {
    return gate_.Serve(context, Access::kAdmin, response,
                       [&](const Caller&) { return administration_.Gc(*request); });
  }

  Status Pin(ServerContext* context, const v1::PinRequest* request,
             v1::PinResponse* response) override {
    return gate_.Serve(context, Access::kAdmin, response,
                       [&](const Caller&) { return administration_.Pin(*request); });
  }

  Status History(ServerContext* context, const v1::HistoryRequest* /*request*/,
                 v1::HistoryResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, response,
                       [&](const Caller& caller) { return administration_.History(caller); });
  }

  Status Replay(ServerContext* context, const v1::ReplayRequest* request,
                v1::ReplayResponse* response) override {
    return gate_.Serve(context, Access::kAnyone, response, [&](const Caller& caller) {
      return administration_.Replay(*request, caller);
    });
  }

  Status Export(ServerContext* context, const v1::ExportRequest* request,
                grpc::ServerWriter<v1::ExportResponse>* stream) override {
    return gate_.Serve(context, Access::kAdmin, [&](const Caller&) {
      return administration_.Export(*request,
                                    [&](const auto& message) { return stream->Write(message); });
    });
  }

  Status Import(ServerContext* context, grpc::ServerReader<v1::ImportRequest>* stream,
                v1::ImportResponse* response) override {
    return gate_.Serve(context, Access::kAdmin, response, [&](const Caller&) {
      return administration_.Import([&](auto* message) { return stream->Read(message); });
    });
  }

  Status Stop(ServerContext* context, const v1::StopRequest* /*request*/,
              v1::StopResponse* /*response*/) override {
    return gate_.Serve(context, Access::kAdmin, [](const Caller&) {
      kill(getpid(), SIGINT);  // The main thread waits for it.
      return absl::OkStatus();
    });
  }

 private:
  Gate& gate_;
  Administration& administration_;
  Monitor& monitor_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeKernelsService(Gate& gate, BuiltinKernels& kernels,
                                                  CallCounts& calls) {
  return std::make_unique<KernelsService>(gate, kernels, calls);
}

std::unique_ptr<grpc::Service> MakeSourcesService(Gate& gate, sources::UserSources& sources) {
  return std::make_unique<SourcesService>(gate, sources);
}

std::unique_ptr<grpc::Service> MakeCalibrationService(Gate& gate, CostModels& cost_models) {
  return std::make_unique<CalibrationService>(gate, cost_models);
}

std::unique_ptr<grpc::Service> MakeAdminService(Gate& gate, Administration& administration,
                                                Monitor& monitor) {
  return std::make_unique<AdminService>(gate, administration, monitor);
}

}  // namespace kiln::daemon
