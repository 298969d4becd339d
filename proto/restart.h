#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <optional>
#include <string>

#include "base/unix_socket.h"

// How a client tells a daemon that is restarting from one that was never there. A daemon that
// expects a successor leaves an empty file beside its socket, and the successor removes it. The
// notice lapses by itself, since no successor may come.
namespace kiln {

inline constexpr std::chrono::seconds kRestartPatience(30);
// A daemon that crashed left only its socket, and a supervisor restarts it quickly or not at all.
inline constexpr std::chrono::seconds kCrashPatience(3);

inline std::string RestartNoticePath(const std::string& socket) { return socket + ".restarting"; }

inline bool IsRestarting(const std::string& socket) {
  using Clock = std::chrono::system_clock;
  struct stat notice {};
  return lstat(RestartNoticePath(socket).c_str(), &notice) == 0 &&
         std::chrono::abs(Clock::now() - Clock::from_time_t(notice.st_mtime)) < kRestartPatience;
}

// A stopping daemon posts the notice first. It closes its socket last, once its store is whole.
inline bool IsLeaving(const std::string& socket) {
  return IsRestarting(socket) && IsListening(socket);
}

// Decides whether a client that has yet to reach a daemon should try again.
class RestartWatch {
 public:
  // Takes the errno of a connect() to `socket` that has just failed.
  bool ExpectsDaemon(const std::string& socket, int error) {
    if (error == EAGAIN) return true;
    if (error != ENOENT && error != ECONNREFUSED) return false;
    const auto now = std::chrono::steady_clock::now();
    if (IsRestarting(socket) || (error == ECONNREFUSED && !last_sign_)) last_sign_ = now;
    // A successor binds its socket and removes the notice, which may happen between the two looks.
    if (!last_sign_) return IsListening(socket);
    return now < *last_sign_ + kCrashPatience;
  }

 private:
  std::optional<std::chrono::steady_clock::time_point> last_sign_;
};

}  // namespace kiln
