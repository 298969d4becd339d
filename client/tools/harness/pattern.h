#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kiln/kiln.h"

namespace kiln::tools::harness {

int64_t ElementBytes(kiln_dtype dtype);

// Reads one FP8, BF16 or FP32 element.
float Decode(kiln_dtype dtype, const std::byte* element);

// Writes the FP8, BF16 or FP32 value nearest to `value`, which must be finite. FP8 saturates.
void Encode(kiln_dtype dtype, float value, std::byte* element);

// Each has values of its own, so that no row of A equals a row of B.
enum class Role { kA, kAScales, kB, kBScales, kC };

// A pattern is an endless array of seeded random values: a short one repeated, so that the host
// knows every element of a huge tensor without holding it. Dequantised values are about standard
// normal.
class Pattern {
 public:
  // The prime factor keeps any two rows of a matrix different unless they are a multiple of 1021
  // rows apart, and the other keeps the device's copies aligned.
  static constexpr int64_t kPeriod = int64_t{1021} * 256;

  Pattern(Role role, kiln_dtype dtype);

  float operator[](int64_t index) const { return values_[index % kPeriod]; }
  // Returns one period, as the device stores it.
  const std::vector<std::byte>& bytes() const { return bytes_; }

 private:
  std::vector<float> values_;
  std::vector<std::byte> bytes_;
};

}  // namespace kiln::tools::harness
