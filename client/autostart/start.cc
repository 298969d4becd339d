#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "base/spawner.h"
#include "base/unique_fd.h"
#include "base/unix_socket.h"
#include "client/autostart/autostart.h"
#include "client/autostart/folder.h"
#include "proto/toolkit_query.h"

namespace kiln::autostart {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval(5);
constexpr char kDefaultIdleSeconds[] = "600";
// A daemon that is just leaving holds its store for a moment longer than its socket.
constexpr std::chrono::milliseconds kLeavingTime(250);

// While it lives, this thread and its children may use every core of the cgroup. Engines pin their
// ranks, and the daemon compiles for them all.
class Unpinned {
 public:
  Unpinned() : saved_(sched_getaffinity(0, sizeof own_, &own_) == 0) {
    cpu_set_t all;
    std::memset(&all, 0xFF, sizeof all);
    if (saved_) sched_setaffinity(0, sizeof all, &all);
  }
  Unpinned(const Unpinned&) = delete;
  Unpinned& operator=(const Unpinned&) = delete;
  ~Unpinned() {
    if (saved_) sched_setaffinity(0, sizeof own_, &own_);
  }

 private:
  cpu_set_t own_{};
  const bool saved_;
};

// Runs kilnd in the background of a shell that exits at once. So it is no child of ours:
// engines kill their whole process tree, and other processes may be using the daemon by then.
// Returns a pipe that closes when kilnd ends, or none with errno set.
UniqueFd SpawnKilnd(const Endpoint& endpoint, std::vector<std::string> command,
                    const std::string& log) {
  int ends[2] = {};
  if (pipe2(ends, O_CLOEXEC) != 0) return {};
  UniqueFd alive(ends[0]);
  const UniqueFd held(ends[1]);

  command.insert(command.begin(), {"sh", "-c", R"(umask 077; "$@" &)", "sh", endpoint.kilnd});
  constexpr int kHeldFd = 3;
  Spawner spawner;
  spawner.Duplicate(held.get(), kHeldFd);
  spawner.Isolate(kHeldFd);
  spawner.Open(STDIN_FILENO, "/dev/null", O_RDONLY);
  spawner.Open(STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC);
  spawner.Duplicate(STDOUT_FILENO, STDERR_FILENO);
  spawner.ChangeDirectory("/");
  const Unpinned unpinned;
  const pid_t shell = spawner.Run("/bin/sh", command, CStrings(endpoint.environment).data());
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

// Clients share a daemon if their builds and toolkits are the same. One that has no toolkit gets
// its own, which goes on looking for one where that client would.
fs::path DaemonSocket(const Endpoint& endpoint, Clock::time_point deadline) {
  fs::path link = endpoint.socket;
  const fs::path folder = link.parent_path();
  const std::string log = folder / "toolkit.log";
  const UniqueFd alive = SpawnKilnd(endpoint, {kToolkitQueryFlag, folder / "toolkit"}, log);
  pollfd exited = {.fd = alive.get()};
  while (alive && Clock::now() <= deadline && poll(&exited, 1, kPollInterval.count()) <= 0) {
  }
  const std::string answer = LastLine(log);
  if (!answer.starts_with(kToolkitAnswerPrefix)) return link.replace_extension(kSocketExtension);
  return folder / ShortName(BuildStamp(endpoint.kilnd) + answer, kSocketExtension);
}

// Every environment that a user has had would otherwise leave one behind.
void RemoveDeadLinks(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
    if (file.extension() == kLinkExtension && !IsListening(file)) fs::remove(file, ignored);
  }
}

// A daemon locks its state directory.
bool IsTaken(const fs::path& state) {
  const UniqueFd directory(open(state.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return false;
  const Clock::time_point deadline = Clock::now() + kLeavingTime;
  while (flock(directory.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (Clock::now() > deadline) return true;
    std::this_thread::sleep_for(kPollInterval);
  }
  flock(directory.get(), LOCK_UN);
  return false;
}

// Stores belong to no build or toolkit, so that pins, profiles and history outlast an upgrade.
// Returns what follows "state" in the name of the first that is free.
std::string FreeStoreSuffix(const fs::path& folder) {
  std::string suffix;
  for (int number = 2; IsTaken(folder / ("state" + suffix)); ++number) {
    suffix = "-" + std::to_string(number);
  }
  return suffix;
}

std::string StartDaemonAt(const fs::path& socket, const Endpoint& endpoint,
                          Clock::time_point deadline) {
  const fs::path folder = socket.parent_path();
  const std::string suffix = FreeStoreSuffix(folder);
  const std::string state = folder / ("state" + suffix);
  const std::string log = folder / ("kilnd" + suffix + ".log");
  const char* idle = std::getenv("KILN_IDLE_EXIT");
  const UniqueFd alive = SpawnKilnd(endpoint,
                                    {"--socket", socket, "--state-dir", state, "--idle-exit",
                                     idle != nullptr && *idle != '\0' ? idle : kDefaultIdleSeconds},
                                    log);
  if (!alive) return std::string("cannot run /bin/sh to start kilnd: ") + std::strerror(errno);
  if (!AwaitDaemon(socket, alive, deadline)) {
    return "a private kilnd did not start: " + LastLine(log) + " (see " + log + ")";
  }
  if (!endpoint.detour.empty() || !suffix.empty()) {
    std::fprintf(stderr, "kiln: the private daemon keeps its store in %s, because %s\n",
                 state.c_str(),
                 endpoint.detour.empty() ? "one of another build or toolkit has the usual store"
                                         : endpoint.detour.c_str());
  }
  return "";
}

std::string StartWhileLocked(const Endpoint& endpoint, Clock::time_point deadline) {
  if (IsListening(endpoint.socket)) return "";
  const fs::path socket = DaemonSocket(endpoint, deadline);
  RemoveDeadLinks(socket.parent_path());
  if (!IsListening(socket)) {
    if (std::string failure = StartDaemonAt(socket, endpoint, deadline); !failure.empty()) {
      return failure;
    }
  }
  if (symlink(socket.filename().c_str(), endpoint.socket.c_str()) == 0 || errno == EEXIST)
    return "";
  return "cannot make " + endpoint.socket + ": " + std::strerror(errno);
}

}  // namespace

std::string StartPrivateDaemon(const Endpoint& endpoint, std::chrono::milliseconds timeout) {
  const Clock::time_point deadline = Clock::now() + timeout;
  const std::string& socket = endpoint.socket;
  const fs::path folder = fs::path(socket).parent_path();
  // The user may have cleared the cache since the endpoint was chosen.
  if (std::string refusal = ClaimFolder(folder); !refusal.empty()) return refusal;
  const std::string lock_path = folder / "start.lock";
  const UniqueFd lock(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!lock) return "cannot open " + lock_path + ": " + std::strerror(errno);

  while (!IsListening(socket)) {
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
      std::string failure = StartWhileLocked(endpoint, deadline);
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
