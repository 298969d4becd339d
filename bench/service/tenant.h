#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>

#include "base/unix_socket.h"
#include "tests/support/rpc.h"

namespace kiln::testing {

// A client that the daemon takes for the user `uid`, which needs root unless that is our own.
class Tenant {
 public:
  Tenant(std::string socket, uid_t uid) : socket_(std::move(socket)), uid_(uid) {}

  // Makes `call` on an Rpc, and again on the errors that a fault may cause, at libkiln's pace.
  template <typename Call>
  auto Ask(const Call& call) {
    using namespace std::chrono_literals;
    const auto deadline = std::chrono::steady_clock::now() + 120s;
    std::invoke_result_t<Call, const Rpc&> result = absl::UnavailableError("no daemon");
    for (auto pause = 5ms; std::chrono::steady_clock::now() < deadline;
         pause = std::min(2 * pause, 200ms)) {
      if (rpc_ || Connect()) result = call(*rpc_);
      if (absl::IsUnavailable(result.status()) || absl::IsCancelled(result.status())) {
        rpc_.reset();
      } else if (!absl::IsAborted(result.status())) {
        break;
      }
      std::this_thread::sleep_for(pause);
    }
    return result;
  }

  uid_t uid() const { return uid_; }

 private:
  // The C library's seteuid() would change every thread.
  static void BecomeInThisThread(uid_t uid) { syscall(SYS_setresuid, -1, uid, -1); }

  bool Connect() {
    const uid_t own = geteuid();
    UniqueFd connection;
    BecomeInThisThread(uid_);
    const int error = ConnectUnixSocket(socket_, connection);
    BecomeInThisThread(own);
    if (error == 0) rpc_.emplace(std::move(connection));
    return error == 0;
  }

  const std::string socket_;
  const uid_t uid_;
  std::optional<Rpc> rpc_;
};

}  // namespace kiln::testing
