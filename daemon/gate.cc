#include "daemon/gate.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/unique_fd.h"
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

bool PeerIsInGroup(int fd, const ucred& peer, gid_t group) {
  if (peer.gid == group) return true;
  socklen_t bytes = 0;
  getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, nullptr, &bytes);  // Fails, and tells the size.
  std::vector<gid_t> groups(bytes / sizeof(gid_t));
  return getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &bytes) == 0 &&
         std::ranges::count(groups, group) > 0;
}

// A process in another container has no PID here. Linux 6.9 gives each process an inode; before
// that, its connection stands for it.
int64_t ClientId(int fd, const ucred& peer) {
  if (peer.pid != 0) return peer.pid;
  constexpr int kPeerPidfdOption = 77;  // Newer than the headers that we build with.
  constexpr int kPidfsMagic = 0x50494446;
  int raw_pidfd = -1;
  socklen_t bytes = sizeof raw_pidfd;
  getsockopt(fd, SOL_SOCKET, kPeerPidfdOption, &raw_pidfd, &bytes);
  const UniqueFd pidfd(raw_pidfd);
  struct statfs system {};
  struct stat process {};
  if (fstatfs(pidfd.get(), &system) != 0 || system.f_type != kPidfsMagic ||
      fstat(pidfd.get(), &process) != 0) {
    return -fd;
  }
  return (int64_t{1} << 32) + static_cast<int64_t>(process.st_ino);
}

}  // namespace

absl::StatusOr<Caller> Gate::Identify(grpc::ServerContext* context) const {
  // gRPC names a connection that we accepted for it "fd:N". It keeps N open while a call lives.
  const std::string name = context->peer();
  int fd = -1;
  ucred peer{};
  socklen_t bytes = sizeof peer;
  if (!absl::SimpleAtoi(absl::StripPrefix(name, "fd:"), &fd) ||
      getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) != 0) {
    return absl::UnauthenticatedError(absl::StrCat("cannot tell who is behind ", name));
  }
  return Caller{
      .client = ClientId(fd, peer),
      .uid = peer.uid,
      .admin = peer.uid == 0 || peer.uid == geteuid() ||
               (admin_group_ && PeerIsInGroup(fd, peer, *admin_group_)),
      .gone = [context] { return context->IsCancelled(); },
  };
}

absl::Status Gate::Admit(grpc::ServerContext* context, Access access,
                         absl::FunctionRef<absl::Status(const Caller&)> handle) const {
  KILN_ASSIGN_OR_RETURN(const Caller caller, Identify(context));
  if (access == Access::kAdmin) {
    // Should a later gRPC close N early, a new connection must not lend this call its rights.
    if (caller.gone()) return absl::CancelledError("the caller has left");
    if (!caller.admin) {
      log::Warning("admin_call_denied", {{"uid", caller.uid}});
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
