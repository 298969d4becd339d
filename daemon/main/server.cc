#include "daemon/main/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <future>
#include <utility>

#include "base/unique_fd.h"
#include "daemon/rpc/stall_guard.h"

namespace kiln::daemon {
namespace {

constexpr int kMaxRequestBytes = 32 << 20;
// No code of ours sees a request until it is whole. Past this, gRPC resets calls to free memory.
constexpr size_t kMaxBufferedBytes = size_t{512} << 20;
// The stall guard acts first. At this limit gRPC's last thread would itself wait on a client.
constexpr int kMaxThreads = StallGuard::kCalls.total + 512;
// Threads beyond these end after their call, and starting one costs more than serving a hit.
constexpr int kMaxIdleThreads = 32;
// The last replies have this long to reach their callers.
constexpr std::chrono::milliseconds kLinger(250);

}  // namespace

Server::Server(const Config& config, Tiers& tiers, compiler::Compiler& compiler,
               compiler::Headers headers, const Provider::Limits& limits)
    : gate_(config.admin_group, config.local_admins),
      provider_(tiers, compiler, limits),
      cost_models_(tiers),
      planner_(cost_models_, std::move(headers)),
      kernels_(planner_, provider_, tiers.history),
      sources_(config.sources, compiler, provider_, tiers.history),
      commands_(tiers, {.budget = config.command_budget}),
      monitor_(tiers, compiler, provider_, commands_, calls_),
      administration_(tiers, compiler,
                      {{BuiltinKernels::kHistoryKind, &kernels_},
                       {sources::UserSources::kHistoryKind, &sources_}},
                      config.state_dir),
      services_(MakeServices({gate_, kernels_, sources_, commands_, cost_models_, calls_, monitor_,
                              administration_})) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(kMaxBufferedBytes).SetMaxThreads(kMaxThreads));
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMaxIdleThreads);
  // Its pings tune windows for long links, and would cost each short connection a round trip.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> guards;
  guards.push_back(std::make_unique<StallGuard>());
  builder.experimental().SetInterceptorCreators(std::move(guards));
  for (const auto& service : services_) builder.RegisterService(service.get());
  grpc_ = builder.BuildAndStart();
}

Server::~Server() { Disconnect(); }

void Server::Adopt(int fd) {
  UniqueFd connection(fd);
  if (connections_.Admit(fd)) grpc::AddInsecureChannelFromFd(grpc_.get(), connection.release());
}

absl::Status Server::UpdateHealth() {
  absl::Status readiness = monitor_.readiness().Check();
  for (const char* service : {"", "kiln.v1.Kernels"}) {
    grpc_->GetHealthCheckService()->SetServingStatus(service, readiness.ok());
  }
  return readiness;
}

void Server::BeginDrain() {
  grpc_->GetHealthCheckService()->Shutdown();
  gate_.Close();
}

void Server::Disconnect() {
  const std::future<void> ended = std::async(
      std::launch::async, [this] { grpc_->Shutdown(std::chrono::system_clock::now() + kLinger); });
  // Past its deadline too, gRPC waits for a write to end, and one to a full socket never does.
  if (ended.wait_for(2 * kLinger) == std::future_status::timeout) connections_.CutAll();
}

std::chrono::steady_clock::duration Server::IdleTime() {
  const auto idle = gate_.IdleTime();
  const CompileQueue::Load load = provider_.load();
  return load.queued + load.running > 0 ? idle.zero() : idle;
}

}  // namespace kiln::daemon
