#include "daemon/rpc/gate.h"

#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "daemon/rpc/peer.h"
#include "proto/causes.h"

namespace kiln::daemon {
namespace {

// gRPC clients drop a reply whose trailers pass 8 KiB, and the message travels percent-encoded.
std::string FitInTrailer(absl::string_view message) {
  int room = 7000;
  for (size_t i = 0; i < message.size(); ++i) {
    room -= absl::ascii_isprint(message[i]) && message[i] != '%' ? 1 : 3;
    const bool within_character = (message[i] & 0xC0) == 0x80;
    if (room < 0 && (!within_character || room < -12)) {
      return absl::StrCat(message.substr(0, i), " [cut short]");
    }
  }
  return std::string{message};
}

}  // namespace

absl::Status Gate::Admit(grpc::ServerContext* context, Access access,
                         absl::FunctionRef<absl::Status(const Caller&)> handle) const {
  KILN_ASSIGN_OR_RETURN(const Peer peer, Peer::Of(*context));
  const uid_t uid = peer.account.uid;
  const bool privileged =
      uid == 0 || uid == geteuid() || (admin_group_ && peer.IsInGroup(*admin_group_));
  const Caller caller = {
      .process = peer.account.process,
      .uid = uid,
      .admin = privileged && (!local_admins_ || peer.IsInOurContainer()),
      .gone = [context] { return context->IsCancelled(); },
  };
  if (access == Access::kAdmin) {
    // Should a later gRPC close the descriptor early, a new connection must not lend this call its
    // rights.
    if (caller.gone()) return absl::CancelledError("the caller has left");
    if (!caller.admin) {
      log::Warning("admin_call_denied", {{"uid", caller.uid}});
      if (privileged) {
        return absl::PermissionDeniedError(
            "kilnd runs with --local-admins, so this call must come from its own container");
      }
      return absl::PermissionDeniedError(
          absl::StrCat("this call is for root, kilnd's own user (uid ", geteuid(),
                       ") and members of its --admin-group; the caller is uid ", caller.uid));
    }
  }
  return handle(caller);
}

grpc::Status Gate::Serve(grpc::ServerContext* context, Access access,
                         absl::FunctionRef<absl::Status(const Caller&)> handle) {
  std::unique_lock lock(mutex_);
  if (closed_) return {grpc::StatusCode::UNAVAILABLE, "kilnd is stopping"};
  ++in_flight_;
  lock.unlock();
  absl::Status status;
  try {
    status = Admit(context, access, handle);
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  // The message may quote a user's source.
  if (!status.ok()) log::Debug("call_failed", {{"code", absl::StatusCodeToString(status.code())}});
  if (const auto cause = status.GetPayload(kCauseTrailer)) {
    context->AddTrailingMetadata(kCauseTrailer, std::string(*cause));
  }
  lock.lock();
  --in_flight_;
  last_call_ = std::chrono::steady_clock::now();
  lock.unlock();
  return {static_cast<grpc::StatusCode>(status.code()), FitInTrailer(status.message())};
}

void Gate::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
}

std::chrono::steady_clock::duration Gate::IdleTime() {
  const std::lock_guard lock(mutex_);
  if (in_flight_ > 0) return {};
  return std::chrono::steady_clock::now() - last_call_;
}

}  // namespace kiln::daemon
