#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace kiln::testing {

// The kilnd of this build.
std::string KilndPath();

struct DaemonOptions {
  std::vector<std::string> flags;        // Beyond --socket, --state-dir and --workers.
  std::vector<std::string> environment;  // As Process takes it.
  int workers = 2;
  std::vector<std::string> command = {KilndPath()};  // May start with a wrapper, such as prlimit.
  bool start = true;
};

// A real kilnd with a socket and a state directory of its own, killed at the end of the scope.
class TestDaemon {
 public:
  explicit TestDaemon(DaemonOptions options = {});

  // Returns once the socket accepts connections. Throws, with the log, if the daemon exits first.
  // The socket and the state are those of the last run.
  void Start();
  // Stops it for good, so that no client waits for another, and returns the exit code.
  int Stop();
  // Sends SIGKILL.
  void Kill();

  std::string socket() const { return dir_ / "kiln.sock"; }
  std::string state_dir() const { return dir_ / "state"; }
  // Everything that every run has printed.
  std::string Log() const { return ReadFile(dir_ / "log"); }
  // Also for the test's own files.
  const TempDir& dir() const { return dir_; }
  // Changes apply from the next Start().
  DaemonOptions& options() { return options_; }
  Process& process() { return process_.value(); }

 private:
  DaemonOptions options_;
  TempDir dir_;
  std::optional<Process> process_;
};

}  // namespace kiln::testing
