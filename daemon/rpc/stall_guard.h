#pragma once

#include <grpcpp/support/server_interceptor.h>

#include <cstdint>
#include <map>
#include <mutex>

#include "daemon/build/quota.h"
#include "daemon/rpc/peer.h"

namespace kiln::daemon {

// A call holds a thread, and its reply holds memory, until the client has read it. A client that is
// stopped or frozen reads nothing, not even a refusal, so the only way to take them back is to
// close its connection. It then sees UNAVAILABLE, and asks again. It is thread-safe.
class StallGuard final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  // These pass the limits on waiting calls, so that a client that reads is refused before it is
  // cut.
  static constexpr Quota::Limit kCalls = {.per_process = 1280, .per_user = 2560, .total = 7680};
  // This covers all clients. Each 256 KiB counts as one more, and the one unread for longest goes
  // first.
  static constexpr int64_t kMaxUnreadReplies = 1024;

  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* info) override;

 private:
  class Call;
  struct Reply {
    Peer peer;
    int64_t weight;
  };

  // Returns a number for EndReply, which is never 0.
  uint64_t BeginReply(const Peer& peer, size_t bytes);
  void EndReply(uint64_t number);

  Quota calls_{kCalls};
  std::mutex mutex_;                  // Guards the members below.
  std::map<uint64_t, Reply> unread_;  // The oldest is first.
  int64_t unread_weight_ = 0;
  uint64_t last_number_ = 0;
};

}  // namespace kiln::daemon
