#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace kiln::testing {

// A child process that never outlives this object.
class Process {
 public:
  // Looks `argv[0]` up on PATH and appends its stdout and stderr to the file `output`. Each of
  // `environment` is "NAME=value" to set a variable or "NAME" to unset it.
  Process(const std::vector<std::string>& argv, const std::string& output,
          const std::vector<std::string>& environment = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool Running();
  void Signal(int signal);
  // The exit code, or 128 plus the signal that ended it.
  int Wait();
  // Children, their children and so on, parents first.
  std::vector<pid_t> Descendants() const;

 private:
  void Reap(int flags);

  pid_t pid_ = -1;
  std::optional<int> exit_code_;
};

struct RunResult {
  int exit_code;
  std::string output;  // stdout and stderr together.
};

RunResult RunToEnd(const std::vector<std::string>& argv,
                   const std::vector<std::string>& environment = {});

// Polls until `condition` holds. The patience is for loaded machines: it is no measure of speed.
bool Eventually(const std::function<bool()>& condition,
                std::chrono::seconds patience = std::chrono::seconds(120));

bool AcceptsConnections(const std::string& unix_socket);

}  // namespace kiln::testing
