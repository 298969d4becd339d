#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/unique_fd.h"
#include "client/lib/grpc_call.h"

namespace kiln::client {

// This is a Unix socket that carries one gRPC call.
class Connection {
 public:
  Connection() = default;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Returns 0 or an errno, and never blocks.
  int Open(const std::string& socket_path);

  // A lost connection is kUnavailable.
  GrpcReply Call(std::string_view path, std::string_view request,
                 std::chrono::steady_clock::time_point deadline) const;

 private:
  UniqueFd fd_;
};

}  // namespace kiln::client
