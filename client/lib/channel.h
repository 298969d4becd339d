#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "client/lib/grpc_call.h"
#include "client/lib/message.h"
#include "client/lib/status.h"

namespace kiln::client {

// Calls the daemon. Each call has its own connection and runs on the caller's thread, so there is
// nothing for fork() to break.
//
// A call rides through a restart of the daemon by retrying until its timeout. If this channel has
// never reached a daemon it waits only on a sign that one is coming: see proto/restart.h.
class Channel {
 public:
  // It returns null if it started a daemon, and else why not. It may be empty.
  using Starter = std::function<const char*()>;

  Channel(std::string socket, std::chrono::milliseconds timeout, Starter start_daemon)
      : socket_(std::move(socket)), timeout_(timeout), start_daemon_(std::move(start_daemon)) {}

  template <typename Response>
  Status Call(std::string_view path, const ProtobufCMessage& request,
              const ProtobufCMessageDescriptor& descriptor, Unpacked<Response>& response) {
    std::string bytes;
    KILN_TRY(CallWithRetries(path, Pack(request), bytes));
    response = Unpack<Response>(descriptor, bytes);
    if (!response) return Error(KILN_INTERNAL, "kilnd's reply is not a ", descriptor.short_name);
    return {};
  }

  uint64_t calls() const { return calls_.load(std::memory_order_relaxed); }

 private:
  using Clock = std::chrono::steady_clock;

  Status CallWithRetries(std::string_view path, std::string_view request, std::string& response);
  Status ToStatus(const GrpcReply& failure) const;

  const std::string socket_;
  const std::chrono::milliseconds timeout_;
  const Starter start_daemon_;
  std::atomic<bool> reached_daemon_ = false;
  std::atomic<uint64_t> calls_ = 0;
};

}  // namespace kiln::client
