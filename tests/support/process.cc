#include "tests/support/process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <sstream>
#include <system_error>
#include <thread>

#include "base/spawner.h"
#include "tests/support/temp_dir.h"

namespace kiln::testing {
namespace {

std::vector<std::string> EditedEnvironment(const std::vector<std::string>& edits) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  for (const std::string& edit : edits) {
    const std::string prefix = edit.substr(0, edit.find('=')) + "=";
    std::erase_if(variables, [&](const std::string& old) { return old.starts_with(prefix); });
    if (edit.starts_with(prefix)) variables.push_back(edit);
  }
  return variables;
}

std::multimap<pid_t, pid_t> ChildrenByParent() {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (std::isdigit(name[0]) == 0) continue;
    const std::string stat = ReadFile(entry.path() / "stat");
    std::istringstream after_name(stat.substr(stat.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (after_name >> state >> parent && state != 'Z') children.emplace(parent, std::stoi(name));
  }
  return children;
}

}  // namespace

Process::Process(const std::vector<std::string>& argv, const std::string& output,
                 const std::vector<std::string>& environment) {
  Spawner spawner;
  spawner.Open(STDIN_FILENO, "/dev/null", O_RDONLY);
  spawner.Open(STDOUT_FILENO, output, O_WRONLY | O_CREAT | O_APPEND);
  spawner.Duplicate(STDOUT_FILENO, STDERR_FILENO);
  pid_ = spawner.Run(argv[0], argv, CStrings(EditedEnvironment(environment)).data());
  if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "cannot run " + argv[0]);
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
}

void Process::Reap(int flags) {
  int status = 0;
  if (exit_code_ || TEMP_FAILURE_RETRY(waitpid(pid_, &status, flags)) == 0) return;
  exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool Process::Running() {
  Reap(WNOHANG);
  return !exit_code_;
}

void Process::Signal(int signal) {
  if (Running()) kill(pid_, signal);
}

int Process::Wait() {
  Reap(0);
  return exit_code_.value_or(-1);
}

std::vector<pid_t> Process::Descendants() const {
  const std::multimap<pid_t, pid_t> children = ChildrenByParent();
  std::vector<pid_t> found = {pid_};
  for (size_t next = 0; next < found.size(); ++next) {
    const auto [first, last] = children.equal_range(found[next]);
    for (auto child = first; child != last; ++child) found.push_back(child->second);
  }
  found.erase(found.begin());
  return found;
}

RunResult RunToEnd(const std::vector<std::string>& argv,
                   const std::vector<std::string>& environment) {
  const TempDir dir;
  const int exit_code = Process(argv, dir / "output", environment).Wait();
  return {exit_code, ReadFile(dir / "output")};
}

bool Eventually(const std::function<bool()>& condition, std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

bool AcceptsConnections(const std::string& unix_socket) {
  sockaddr_un address{.sun_family = AF_UNIX};
  unix_socket.copy(address.sun_path, sizeof address.sun_path - 1);
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool connected = connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  close(fd);
  return connected;
}

}  // namespace kiln::testing
