#pragma once

#include <cuda.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "kiln/kiln.hpp"
#include "tests/fake_driver/fake_driver.h"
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

// The fake driver reads no operand, so any aligned address will do.
inline kiln_tensor Dense(kiln_dtype dtype, std::initializer_list<int64_t> shape) {
  return MakeTensor(reinterpret_cast<void*>(0x7000'0000'0000), dtype, shape);
}

// A small FP8 GEMM.
struct Layer {
  static constexpr int64_t kN = 256;
  static constexpr int64_t kK = 256;

  static Problem AsProblem() {
    Problem problem;
    problem.n = kN;
    problem.k = kK;
    return problem;
  }

  kiln_status Run(const Client& client, const LaunchOptions& options = {}) const {
    return kiln_fp8_gemm(client.get(), &a, &a_scales, &b, &b_scales, &d, &options);
  }

  int64_t m = 64;
  kiln_tensor a = Dense(KILN_FP8_E4M3, {m, kK});
  kiln_tensor a_scales = Dense(KILN_FP32, {m, kK / 128});
  kiln_tensor b = Dense(KILN_FP8_E4M3, {kN, kK});
  kiln_tensor b_scales = Dense(KILN_FP32, {kN / 128, kK / 128});
  kiln_tensor d = Dense(KILN_BF16, {m, kN});
};

MATCHER(Succeeds, "") {
  if (arg != KILN_OK) *result_listener << kiln_last_error();
  return arg == KILN_OK;
}

MATCHER_P2(FailsWith, code, message, "") {
  *result_listener << kiln_last_error();
  return arg == code && ::testing::Value(std::string(kiln_last_error()), message);
}

// A new context, current for this scope.
class ScopedContext {
 public:
  ScopedContext() {
    EXPECT_EQ(cuInit(0), CUDA_SUCCESS);
#if CUDA_VERSION >= 13000
    EXPECT_EQ(cuCtxCreate(&context_, nullptr, 0, 0), CUDA_SUCCESS);
#else
    EXPECT_EQ(cuCtxCreate(&context_, 0, 0), CUDA_SUCCESS);
#endif
  }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext() { cuCtxDestroy(context_); }

  CUcontext get() const { return context_; }

 private:
  CUcontext context_ = nullptr;
};

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    setenv(name, value.c_str(), /*replace=*/1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { unsetenv(name_); }

 private:
  const char* name_;
};

}  // namespace kiln::testing
