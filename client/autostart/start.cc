#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "base/spawner.h"
#include "base/unique_fd.h"
#include "client/autostart/autostart.h"

namespace kiln::autostart {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval(5);
constexpr char kDefaultIdleSeconds[] = "600";
// A daemon that is just leaving still holds the state directory, and turns a new one away.
constexpr int kAttempts = 4;
constexpr std::chrono::milliseconds kPauseBetweenAttempts(250);

bool IsListening(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  const UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0 ||
         errno == EAGAIN;
}

// Runs `command` in the background of a shell that exits at once. So it is no child of ours:
// engines kill their whole process tree, and other processes may be using the daemon by then.
// Returns a pipe that closes when the command ends, or none with errno set.
UniqueFd SpawnDetached(std::vector<std::string> command, const std::string& log) {
  int ends[2] = {};
  if (pipe2(ends, O_CLOEXEC) != 0) return {};
  UniqueFd alive(ends[0]);
  const UniqueFd held(ends[1]);

  command.insert(command.begin(), {"sh", "-c", R"("$@" &)", "sh"});
  constexpr int kHeldFd = 3;
  Spawner spawner;
  spawner.Duplicate(held.get(), kHeldFd);
  spawner.Isolate(kHeldFd);
  spawner.Open(STDIN_FILENO, "/dev/null", O_RDONLY);
  spawner.Open(STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC);
  spawner.Duplicate(STDOUT_FILENO, STDERR_FILENO);
  spawner.ChangeDirectory("/");
  const pid_t shell = spawner.Run("/bin/sh", command);
  if (shell < 0) return {};
  TEMP_FAILURE_RETRY(waitpid(shell, nullptr, 0));
  return alive;
}

// Waits until the daemon listens (true), exits or runs out of time.
bool AwaitDaemon(const std::string& socket, const UniqueFd& alive, Clock::time_point deadline) {
  pollfd exited = {.fd = alive.get()};
  while (!IsListening(socket)) {
    if (Clock::now() > deadline || poll(&exited, 1, kPollInterval.count()) > 0) return false;
  }
  return true;
}

std::string LastLine(const std::string& path) {
  std::ifstream file(path);
  std::string last = "it printed nothing";
  for (std::string line; std::getline(file, line);) {
    if (!line.empty()) last = line;
  }
  return last;
}

std::string StartWhileLocked(const std::filesystem::path& socket, const std::string& kilnd,
                             Clock::time_point deadline) {
  const std::string log = socket.parent_path() / "kilnd.log";
  const char* idle = std::getenv("KILN_IDLE_EXIT");
  const std::vector<std::string> command = {
      kilnd,
      "--socket",
      socket,
      "--state-dir",
      socket.parent_path() / "state",
      "--idle-exit",
      idle != nullptr && *idle != '\0' ? idle : kDefaultIdleSeconds};
  for (int attempt = 0; attempt < kAttempts && Clock::now() <= deadline; ++attempt) {
    std::this_thread::sleep_for(attempt * kPauseBetweenAttempts);
    if (IsListening(socket)) return "";
    const UniqueFd alive = SpawnDetached(command, log);
    if (!alive) return std::string("cannot run /bin/sh to start kilnd: ") + std::strerror(errno);
    if (AwaitDaemon(socket, alive, deadline)) return "";
  }
  return "a private kilnd did not start: " + LastLine(log) + " (see " + log + ")";
}

}  // namespace

std::string StartPrivateDaemon(const std::string& socket, const std::string& kilnd,
                               std::chrono::milliseconds timeout) {
  const Clock::time_point deadline = Clock::now() + timeout;
  const std::string lock_path = std::filesystem::path(socket).replace_filename("start.lock");
  const UniqueFd lock(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!lock) return "cannot open " + lock_path + ": " + std::strerror(errno);

  while (!IsListening(socket)) {
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
      std::string failure = StartWhileLocked(socket, kilnd, deadline);
      // Closing would not do: a child forked meanwhile shares the lock.
      flock(lock.get(), LOCK_UN);
      return failure;
    }
    if (Clock::now() > deadline) return "another process is still starting a kilnd at " + socket;
    std::this_thread::sleep_for(kPollInterval);
  }
  return "";
}

}  // namespace kiln::autostart
