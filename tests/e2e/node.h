#pragma once

#include <csignal>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/rpc.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_daemon.h"

namespace kiln::testing {

using absl::StatusCode;
using ::testing::HasSubstr;
using ::testing::Not;

// A real daemon, and calls to it.
class Node : public TestDaemon {
 public:
  using TestDaemon::TestDaemon;
  // A frozen worker would never notice that its daemon has gone.
  ~Node() { ThawWorkers(); }

  // A new connection each time, so that none remembers a daemon that has gone.
  Rpc rpc() const { return Rpc(socket()); }
  v1::Artifact Get(int64_t n) const { return Must(rpc().Get(GemmKey(n))); }
  v1::StatsResponse Stats() const { return rpc().Stats(); }

  std::future<absl::StatusOr<v1::Artifact>> GetLater(int64_t n) const {
    return std::async(std::launch::async, [rpc = rpc(), n] { return rpc.Get(GemmKey(n)); });
  }

  void Restart() {
    EXPECT_EQ(Stop(), 0);
    Start();
  }

  // What the standard health service says.
  bool Serving() const {
    return Must(rpc().CallRaw("/grpc.health.v1.Health/Check", "")) == "\x08\x01";
  }

  // Compiles GemmKey(kWarmN), and freezes the workers: on a daemon with one, every later compile
  // then takes until ThawWorkers().
  static constexpr int64_t kWarmN = 64;
  void FreezeWorkers() {
    Get(kWarmN);
    frozen_ = process().Descendants();
    for (const pid_t pid : frozen_) kill(pid, SIGSTOP);
  }
  void ThawWorkers() {
    for (const pid_t pid : std::exchange(frozen_, {})) kill(pid, SIGCONT);
  }

  // Once nothing is queued or compiling.
  v1::StatsResponse SettledStats() const {
    EXPECT_TRUE(Eventually([&] {
      const v1::StatsResponse stats = Stats();
      return stats.queue_depth() + stats.running_compiles() == 0;
    }));
    return Stats();
  }

  void AwaitMisses(int64_t count) const {
    EXPECT_TRUE(Eventually([&] { return Stats().misses() >= count; })) << Log();
  }

 private:
  std::vector<pid_t> frozen_;
};

// Runs a kilnd that should not start.
inline RunResult RunKilnd(const std::string& socket, const std::string& state_dir,
                          const std::vector<std::string>& flags = {},
                          const std::vector<std::string>& environment = {}) {
  std::vector<std::string> argv = {KilndPath(), "--socket",    socket, "--state-dir",
                                   state_dir,   "--idle-exit", "1"};
  argv.insert(argv.end(), flags.begin(), flags.end());
  return RunToEnd(argv, environment);
}

MATCHER_P2(ExitsWith, code, text, "") {
  *result_listener << "exit code " << arg.exit_code << ": " << arg.output;
  return arg.exit_code == code && arg.output.find(text) != std::string::npos;
}

}  // namespace kiln::testing
