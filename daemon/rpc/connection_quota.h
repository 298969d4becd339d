#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>

#include "daemon/build/quota.h"

namespace kiln::daemon {

// Even an idle connection holds a descriptor, so each user and each process may have only a share
// of them. It is not thread-safe.
class ConnectionQuota {
 public:
  ConnectionQuota();

  // Returns false if the process at the other end of the new connection has had its share.
  bool Admit(int fd);

  // Breaks every connection that is still open, which ends the reads and writes that wait on it.
  void CutAll();

 private:
  struct Admitted {
    Account account;
    ino_t socket;
  };

  // gRPC does not say when it closes a connection, so this looks.
  void ForgetClosed();

  Quota quota_;
  std::map<int, Admitted> by_fd_;
  std::chrono::steady_clock::time_point next_look_;
};

}  // namespace kiln::daemon
