#pragma once

#include <grpcpp/server_context.h>
#include <sys/types.h>

#include "absl/status/statusor.h"
#include "daemon/build/caller.h"

namespace kiln::daemon {

// This is the process at the other end of a call's connection, by the kernel's word.
struct Peer {
  static absl::StatusOr<Peer> Of(int fd);
  static absl::StatusOr<Peer> Of(const grpc::ServerContextBase& context);

  bool IsInGroup(gid_t group) const;
  // Returns true if it is in the daemon's own PID namespace, and false if that cannot be told.
  bool IsInOurContainer() const;

  int fd;  // gRPC keeps it open while the call lives.
  Account account;
  gid_t gid;
};

}  // namespace kiln::daemon
