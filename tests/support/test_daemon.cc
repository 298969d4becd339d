#include "tests/support/test_daemon.h"

#include <csignal>
#include <filesystem>
#include <stdexcept>
#include <utility>

namespace kiln::testing {

std::string KilndPath() {
  // Beside this program first, so that a build still works when it has been moved.
  const auto beside = std::filesystem::read_symlink("/proc/self/exe").replace_filename("kilnd");
  return std::filesystem::exists(beside) ? beside.string() : KILND_PATH;
}

TestDaemon::TestDaemon(DaemonOptions options) : options_(std::move(options)) {
  if (options_.start) Start();
}

void TestDaemon::Start() {
  std::vector<std::string> argv = options_.command;
  argv.insert(argv.end(), {"--socket", socket(), "--state-dir", state_dir(), "--workers",
                           std::to_string(options_.workers)});
  argv.insert(argv.end(), options_.flags.begin(), options_.flags.end());
  process_.emplace(argv, dir_ / "log", options_.environment);
  const bool settled =
      Eventually([&] { return !process_->Running() || AcceptsConnections(socket()); });
  if (!settled || !process_->Running()) throw std::runtime_error("kilnd did not start:\n" + Log());
}

int TestDaemon::Stop() {
  process().Signal(SIGINT);
  return process().Wait();
}

void TestDaemon::Kill() {
  process().Signal(SIGKILL);
  process().Wait();
}

}  // namespace kiln::testing
