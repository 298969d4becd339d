#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/test_daemon.h"

namespace kiln::testing {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Strings = std::vector<std::string>;

struct KilnResult {
  int exit_code;
  std::string out;
  std::string err;

  nlohmann::json Json() const { return nlohmann::json::parse(out); }
};

inline std::ostream& operator<<(std::ostream& stream, const KilnResult& result) {
  return stream << "exit " << result.exit_code << ": " << result.out << result.err;
}

MATCHER_P2(Fails, exit_code, cause, "") {
  return arg.exit_code == exit_code && arg.err.find(cause) != std::string::npos;
}

// Runs kiln in the daemon's folder, on a machine whose driver sees no GPU unless a test gives one.
class CliTest : public ::testing::Test {
 protected:
  KilnResult Kiln(const Strings& arguments, const Strings& environment = {}) const {
    Strings argv = {"sh", "-c", R"(cd "$0" && exec "$@" 2>stderr)", daemon_.dir().path(),
                    KILN_PATH};
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    // env applies these in order, so a test's own settings win.
    Strings settings = {"env",
                        "-u",
                        "KILN_FORCE_TILE",
                        "KILN_SOCKET=" + daemon_.socket(),
                        std::string("LD_LIBRARY_PATH=") + FAKE_DRIVER_FOLDER,
                        "KILN_FAKE_GPUS=0"};
    settings.insert(settings.end(), environment.begin(), environment.end());
    argv.insert(argv.begin(), settings.begin(), settings.end());
    const RunResult result = RunToEnd(argv);
    return {result.exit_code, result.output, Read("stderr")};
  }

  // What a command that must succeed prints with --json.
  nlohmann::json KilnJson(Strings arguments, const Strings& environment = {}) const {
    arguments.emplace_back("--json");
    const KilnResult result = Kiln(arguments, environment);
    EXPECT_EQ(result.exit_code, 0) << result;
    return result.Json();
  }

  static Strings WithGpu(Strings environment = {}) {
    environment.insert(environment.end(), {"KILN_FAKE_GPUS=1", "LD_PRELOAD=" HOST_ARITHMETIC});
    return environment;
  }

  int Stat(const std::string& name) const { return KilnJson({"stats"}).at(name); }
  std::string Read(const std::string& name) const { return ReadFile(daemon_.dir() / name); }
  void Write(const std::string& name, const std::string& content) const {
    WriteFile(daemon_.dir() / name, content);
  }

  TestDaemon daemon_;
};

}  // namespace kiln::testing
