#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace kiln::testing {

// A real Redis server on a Unix socket of its own, which saves nothing.
class TestRedis {
 public:
  explicit TestRedis(const std::vector<std::string>& flags = {})
      : process_(Command(flags), dir_ / "log") {
    if (!Eventually([&] { return !process_.Running() || AcceptsConnections(socket()); }) ||
        !process_.Running()) {
      throw std::runtime_error("redis-server did not start:\n" + ReadFile(dir_ / "log"));
    }
  }

  std::string socket() const { return dir_ / "redis.sock"; }
  Process& process() { return process_; }

 private:
  std::vector<std::string> Command(const std::vector<std::string>& flags) const {
    std::vector<std::string> argv = {"redis-server", "--port", "0",     "--unixsocket", socket(),
                                     "--save",       "",       "--dir", dir_.path()};
    argv.insert(argv.end(), flags.begin(), flags.end());
    return argv;
  }

  TempDir dir_;
  Process process_;
};

}  // namespace kiln::testing
