#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <barrier>
#include <string>
#include <thread>
#include <vector>

#include "kiln/kiln.hpp"
#include "tests/client/gpu/gpu.h"
#include "tests/support/test_daemon.h"

namespace kiln::testing {

using ::testing::AllOf;
using ::testing::HasSubstr;

// One daemon for the tests that do not disturb it, so that they share its cubins.
inline TestDaemon& SharedDaemon() {
  static TestDaemon daemon;
  return daemon;
}

inline Client Connect(const std::string& socket, kiln_miss_policy policy = KILN_MISS_WAIT,
                      int timeout_ms = 300'000) {
  ClientOptions options;
  options.socket = socket.c_str();
  options.miss_policy = policy;
  options.timeout_ms = timeout_ms;
  return Client(options);
}

MATCHER(Succeeds, "") {
  if (arg != KILN_OK) *result_listener << kiln_last_error();
  return arg == KILN_OK;
}

MATCHER_P2(FailsWith, code, message, "") {
  *result_listener << kiln_last_error();
  return arg == code && ::testing::Value(std::string(kiln_last_error()), message);
}

// Runs `body` on that many new threads, which start together and have no context.
template <typename Body>
void OnThreads(int count, Body body) {
  std::barrier start(count);
  std::vector<std::jthread> threads(count);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      start.arrive_and_wait();
      body();
    });
  }
}

// Whether `check` returns true in each of that many forked children.
template <typename Check>
bool HoldsInChildren(int count, Check check) {
  std::vector<pid_t> children(count);
  for (pid_t& child : children) {
    child = fork();
    if (child != 0) continue;
    try {
      _exit(check() ? 0 : 1);
    } catch (const std::exception& error) {
      std::cerr << error.what() << "\n";
      _exit(1);
    }
  }
  bool holds = true;
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    holds &= status == 0;
  }
  return holds;
}

}  // namespace kiln::testing
