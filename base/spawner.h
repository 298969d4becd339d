#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <string>
#include <vector>

#include "base/c_strings.h"

namespace kiln {

// Starts a child process, which takes the steps below in the order that they were asked for. It is
// header-only, so that the Python extension can use it without the rest of base/.
class Spawner {
 public:
  Spawner() {
    posix_spawn_file_actions_init(&steps_);
    posix_spawnattr_init(&attributes_);
  }
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner() {
    posix_spawnattr_destroy(&attributes_);
    posix_spawn_file_actions_destroy(&steps_);
  }

  // A file that this creates is its owner's alone.
  void Open(int fd, const std::string& path, int flags) {
    posix_spawn_file_actions_addopen(&steps_, fd, path.c_str(), flags, S_IRUSR | S_IWUSR);
  }
  void Duplicate(int from, int to) { posix_spawn_file_actions_adddup2(&steps_, from, to); }
  void ChangeDirectory(const char* path) { posix_spawn_file_actions_addchdir_np(&steps_, path); }

  // Leaves behind the parent's session, its signal state and every descriptor above `last_fd`.
  void Isolate(int last_fd) {
    posix_spawn_file_actions_addclosefrom_np(&steps_, last_fd + 1);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes_, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes_, &signals);
    posix_spawnattr_setflags(&attributes_,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  }

  // Returns the child's id, or -1 with errno set. A `program` with no slash is sought on PATH.
  pid_t Run(const std::string& program, const std::vector<std::string>& arguments,
            char* const* environment = environ) const {
    pid_t pid = -1;
    const int error = posix_spawnp(&pid, program.c_str(), &steps_, &attributes_,
                                   CStrings(arguments).data(), environment);
    if (error == 0) return pid;
    errno = error;
    return -1;
  }

 private:
  posix_spawn_file_actions_t steps_{};
  posix_spawnattr_t attributes_{};
};

}  // namespace kiln
