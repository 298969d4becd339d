#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/unique_fd.h"

namespace kiln::daemon {

// This is the socket that clients connect to: systemd's, or else one at `path` that the daemon's
// user and `group` may use. Another daemon may come to own that path, so only the very file that
// this one made is ever removed.
class ServiceSocket {
 public:
  ServiceSocket(std::string path, std::optional<gid_t> group)
      : path_(std::move(path)), group_(group) {}
  ServiceSocket(const ServiceSocket&) = delete;
  ServiceSocket& operator=(const ServiceSocket&) = delete;
  ~ServiceSocket() { Close(); }

  // Takes the socket that systemd passed, if any. Call it before starting a thread or a child.
  absl::Status TakeActivated();
  // Returns true if the path belongs to a daemon that is draining.
  bool PredecessorIsLeaving() const;
  // Makes the socket, in place of a dead daemon's or of a lost one.
  absl::Status Open();
  // Returns true if its file has been deleted or replaced, so that no new client can reach it.
  bool Lost() const;

  // Tells the next daemon to wait for this one. If one is expected, clients go on waiting for it
  // after Close().
  void AnnounceLeaving(bool successor_expected);
  // Keeps that announcement from lapsing.
  void RenewAnnouncement() const;
  void Close();

  int fd() const { return fd_.get(); }
  bool activated() const { return activated_; }

 private:
  bool OwnsPath() const;

  const std::string path_;
  const std::optional<gid_t> group_;
  UniqueFd fd_;
  bool activated_ = false;
  std::optional<struct stat> file_;
  bool successor_expected_ = false;
};

}  // namespace kiln::daemon
