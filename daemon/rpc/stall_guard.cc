#include "daemon/rpc/stall_guard.h"

#include <grpcpp/support/byte_buffer.h>
#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <optional>

#include "base/log.h"

namespace kiln::daemon {
namespace {

void CutOff(const Peer& peer, const char* cause) {
  // Thousands of calls may share the connection, and one line tells of them all.
  if (pollfd closed = {.fd = peer.fd}; poll(&closed, 1, 0) > 0) return;
  shutdown(peer.fd, SHUT_RDWR);
  log::Warning("client_cut_off",
               {{"cause", cause}, {"uid", peer.account.uid}, {"client", peer.account.process}});
}

}  // namespace

// It lives as long as its call, which is longer than the service's method runs.
class StallGuard::Call final : public grpc::experimental::Interceptor {
 public:
  Call(StallGuard& guard, const grpc::ServerContextBase& context)
      : guard_(guard), context_(context) {}

  ~Call() override {
    guard_.EndReply(reply_);
    if (admitted_) guard_.calls_.Return(admitted_->account, 1);
  }

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using enum grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(POST_RECV_INITIAL_METADATA)) {
      Admit();
    } else if (batch->QueryInterceptionHookPoint(PRE_SEND_MESSAGE)) {
      Send(batch->GetSerializedSendMessage()->Length());
    } else if (batch->QueryInterceptionHookPoint(PRE_SEND_STATUS)) {
      Send(0);
    } else if (batch->QueryInterceptionHookPoint(POST_SEND_MESSAGE)) {
      guard_.EndReply(reply_);
    }
    batch->Proceed();
  }

 private:
  void Admit() {
    const absl::StatusOr<Peer> peer = Peer::Of(context_);
    if (!peer.ok()) return;  // The gate refuses it.
    if (guard_.calls_.TryTake(peer->account, 1)) {
      admitted_ = *peer;
    } else {
      CutOff(*peer, "too_many_calls");
    }
  }

  void Send(size_t bytes) {
    if (admitted_) guard_.EndReply(reply_.exchange(guard_.BeginReply(*admitted_, bytes)));
  }

  StallGuard& guard_;
  const grpc::ServerContextBase& context_;
  std::optional<Peer> admitted_;
  std::atomic<uint64_t> reply_ = 0;
};

grpc::experimental::Interceptor* StallGuard::CreateServerInterceptor(
    grpc::experimental::ServerRpcInfo* info) {
  return new Call(*this, *info->server_context());
}

uint64_t StallGuard::BeginReply(const Peer& peer, size_t bytes) {
  const int64_t weight = 1 + static_cast<int64_t>(bytes >> 18);
  const std::lock_guard lock(mutex_);
  while (!unread_.empty() && unread_weight_ + weight > kMaxUnreadReplies) {
    const Peer stalled = unread_.begin()->second.peer;
    CutOff(stalled, "unread_replies");
    std::erase_if(unread_, [&](const auto& item) {
      const bool its_own = item.second.peer.fd == stalled.fd;
      if (its_own) unread_weight_ -= item.second.weight;
      return its_own;
    });
  }
  unread_weight_ += weight;
  unread_.emplace(++last_number_, Reply{peer, weight});
  return last_number_;
}

void StallGuard::EndReply(uint64_t number) {
  const std::lock_guard lock(mutex_);
  if (const auto reply = unread_.extract(number)) unread_weight_ -= reply.mapped().weight;
}

}  // namespace kiln::daemon
