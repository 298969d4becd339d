#include "daemon/rpc/services.h"

#include <unistd.h>

#include <csignal>

#include "kiln/v1/admin.grpc.pb.h"
#include "kiln/v1/calibration.grpc.pb.h"
#include "kiln/v1/commands.grpc.pb.h"
#include "kiln/v1/kernels.grpc.pb.h"
#include "kiln/v1/sources.grpc.pb.h"

namespace kiln::daemon {
namespace {

// Defines a unary method, whose reply is `answer`: an expression in `request` and `caller`.
#define KILN_UNARY(Method, access, answer)                                              \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* message, \
                      v1::Method##Response* response) override {                        \
    [[maybe_unused]] const v1::Method##Request& request = *message;                     \
    return gate.Serve(context, Access::access, response,                                \
                      [&]([[maybe_unused]] const Caller& caller) { return answer; });   \
  }

template <typename Api>
struct Handled : Api::Service, Handlers {
  explicit Handled(const Handlers& handlers) : Handlers(handlers) {}
};

struct KernelsService final : Handled<v1::Kernels> {
  using Handled::Handled;
  KILN_UNARY(ListFamilies, kAnyone, BuiltinKernels::ListFamilies())
  KILN_UNARY(Open, kAnyone, BuiltinKernels::Open(request))
  KILN_UNARY(GetKernel, kAnyone, kernels.GetKernel(request, caller))
  KILN_UNARY(GetPlan, kAnyone, kernels.GetPlan(request, caller))
  KILN_UNARY(Explain, kAnyone, kernels.Explain(request))
  KILN_UNARY(ReportCalls, kAnyone, calls.Add(request, caller.uid))
};

struct SourcesService final : Handled<v1::Sources> {
  using Handled::Handled;
  KILN_UNARY(Compile, kAnyone, sources.Compile(request, caller))
};

struct CommandsService final : Handled<v1::Commands> {
  using Handled::Handled;
  KILN_UNARY(Acquire, kAnyone, commands.Acquire(request, caller))
  KILN_UNARY(Accept, kAnyone, commands.Accept(request, caller))
  KILN_UNARY(Renew, kAnyone, commands.Renew(request, caller))
  KILN_UNARY(Finish, kAnyone, commands.Finish(request, caller))
  KILN_UNARY(Records, kAnyone, commands.Records(request, caller))
};

struct CalibrationService final : Handled<v1::Calibration> {
  using Handled::Handled;
  KILN_UNARY(ApplyProfiles, kAdmin, cost_models.Apply(request))
  KILN_UNARY(ListProfiles, kAnyone, cost_models.List())
  KILN_UNARY(RemoveProfiles, kAdmin, cost_models.Remove(request))
};

absl::Status AskMainThreadToStop() {
  kill(getpid(), SIGINT);
  return absl::OkStatus();
}

struct AdminService final : Handled<v1::Admin> {
  using Handled::Handled;
  KILN_UNARY(Stats, kAnyone, monitor.Stats(request, caller))
  KILN_UNARY(List, kAnyone, administration.List(request, caller))
  KILN_UNARY(History, kAnyone, administration.History(caller))
  KILN_UNARY(Replay, kAnyone, administration.Replay(request, caller))
  KILN_UNARY(Verify, kAdmin, administration.Verify())
  KILN_UNARY(Gc, kAdmin, administration.Gc(request))
  KILN_UNARY(Pin, kAdmin, administration.Pin(request))
  KILN_UNARY(Stop, kAdmin, AskMainThreadToStop())

  grpc::Status Export(grpc::ServerContext* context, const v1::ExportRequest* request,
                      grpc::ServerWriter<v1::ExportResponse>* stream) override {
    return gate.Serve(context, Access::kAdmin, [&](const Caller& caller) {
      return administration.Export(
          *request, [&](const auto& message) { return stream->Write(message); }, caller);
    });
  }

  grpc::Status Import(grpc::ServerContext* context, grpc::ServerReader<v1::ImportRequest>* stream,
                      v1::ImportResponse* response) override {
    return gate.Serve(context, Access::kAdmin, response, [&](const Caller&) {
      return administration.Import([&](auto* message) { return stream->Read(message); });
    });
  }
};

#undef KILN_UNARY

}  // namespace

std::vector<std::unique_ptr<grpc::Service>> MakeServices(const Handlers& handlers) {
  std::vector<std::unique_ptr<grpc::Service>> services;
  services.push_back(std::make_unique<KernelsService>(handlers));
  services.push_back(std::make_unique<SourcesService>(handlers));
  services.push_back(std::make_unique<CommandsService>(handlers));
  services.push_back(std::make_unique<CalibrationService>(handlers));
  services.push_back(std::make_unique<AdminService>(handlers));
  return services;
}

}  // namespace kiln::daemon
