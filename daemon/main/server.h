#pragma once

#include <memory>
#include <vector>

#include "daemon/main/config.h"
#include "daemon/rpc/connection_quota.h"
#include "daemon/rpc/services.h"

namespace grpc {
class Server;
}

namespace kiln::daemon {

// These are the daemon's parts, wired together behind a gRPC server that has no port of its own.
class Server {
 public:
  Server(const Config& config, Tiers& tiers, compiler::Compiler& compiler,
         compiler::Headers headers, const Provider::Limits& limits);
  // Ends the calls in flight, and waits for the compiles that are running.
  ~Server();

  // Takes over a connection. Only one thread at a time may call it.
  void Adopt(int fd);
  // Brings the health service up to date, and returns the monitor's verdict.
  absl::Status UpdateHealth();
  // Refuses new calls. Those in flight go on.
  void BeginDrain();
  // Ends the queued compiles that no live request has asked for. Their callers see UNAVAILABLE.
  void DropBackgroundWork() { provider_.DropBackgroundWork(); }
  bool HasCalls() { return gate_.IdleTime() == std::chrono::steady_clock::duration::zero(); }
  // Ends every call and connection. Clients see UNAVAILABLE.
  void Disconnect();
  // Returns the time since the last call, or zero while there is a call or a compile.
  std::chrono::steady_clock::duration IdleTime();

  Monitor& monitor() { return monitor_; }

 private:
  ConnectionQuota connections_;
  Gate gate_;
  Provider provider_;
  CostModels cost_models_;
  Planner planner_;
  BuiltinKernels kernels_;
  sources::UserSources sources_;
  commands::Commands commands_;
  CallCounts calls_;
  Monitor monitor_;
  Administration administration_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> grpc_;
};

}  // namespace kiln::daemon
