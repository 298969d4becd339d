#pragma once

#include <cstdlib>
#include <string>

#include "tests/client/fixture.h"
#include "tests/fake_driver/fake_driver.h"

namespace kiln::testing {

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
