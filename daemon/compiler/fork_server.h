#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>

#include "daemon/compiler/message_socket.h"
#include "daemon/compiler/worker.pb.h"

namespace kiln::compiler {

// This is how the daemon tells its own program to be a fork server.
inline constexpr char kWorkerFlag[] = "--compile-worker";
inline constexpr int kControlFd = 3;

// This is the daemon's handle on the process that loads NVRTC and forks the workers. They need a
// common parent because a precompiled header is valid only among forks of one process. It never
// sees a source, and it ends, with its workers, when this object or the daemon does. It is
// thread-safe.
class ForkServer {
 public:
  static absl::StatusOr<std::shared_ptr<ForkServer>> Start(const wire::Setup& setup);

  ForkServer(pid_t pid, MessageSocket control) : pid_(pid), control_(std::move(control)) {}
  ~ForkServer();

  const wire::Hello& hello() const { return hello_; }
  bool alive() const { return !control_.PeerHasGone(); }

  // Forks a worker that serves `socket`, and returns its pid.
  absl::StatusOr<pid_t> Fork(UniqueFd socket);
  // Kills a worker and its children, and returns its wait status.
  int Stop(pid_t worker);

 private:
  absl::StatusOr<wire::ControlReply> Call(const wire::Control& request, int attached_fd);

  const pid_t pid_;
  wire::Hello hello_;
  std::mutex call_mutex_;  // Guards each exchange on control_.
  MessageSocket control_;
};

}  // namespace kiln::compiler
