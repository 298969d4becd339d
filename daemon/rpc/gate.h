#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/status.h>
#include <sys/types.h>

#include <chrono>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "daemon/build/caller.h"

namespace kiln::daemon {

enum class Access { kAnyone, kAdmin };

// Every call passes through here: the gate learns who is calling, checks their right, counts the
// calls in flight, and turns an absl::Status into one that gRPC can carry. It is thread-safe.
class Gate {
 public:
  // Root and the daemon's own user are admins too. With `local_admins`, nobody is one from another
  // container, since a pod chooses its own user and groups.
  Gate(std::optional<gid_t> admin_group, bool local_admins)
      : admin_group_(admin_group), local_admins_(local_admins) {}

  grpc::Status Serve(grpc::ServerContext* context, Access access,
                     absl::FunctionRef<absl::Status(const Caller&)> handle);

  // Here `handle` returns the response, a StatusOr of it, or a Status if it has no fields.
  template <typename Response, typename Handler>
  grpc::Status Serve(grpc::ServerContext* context, Access access, Response* response,
                     const Handler& handle) {
    return Serve(context, access, [&](const Caller& caller) {
      if constexpr (std::is_same_v<decltype(handle(caller)), absl::Status>) {
        return handle(caller);
      } else {
        KILN_ASSIGN_OR_RETURN(*response, absl::StatusOr<Response>(handle(caller)));
        return absl::OkStatus();
      }
    });
  }

  // From now on new calls get UNAVAILABLE, which tells clients to retry.
  void Close();
  // Returns zero while a call is in flight.
  std::chrono::steady_clock::duration IdleTime();

 private:
  absl::Status Admit(grpc::ServerContext* context, Access access,
                     absl::FunctionRef<absl::Status(const Caller&)> handle) const;

  const std::optional<gid_t> admin_group_;
  const bool local_admins_;
  std::mutex mutex_;  // Guards the members below.
  bool closed_ = false;
  int in_flight_ = 0;
  std::chrono::steady_clock::time_point last_call_ = std::chrono::steady_clock::now();
};

}  // namespace kiln::daemon
