#include "client/tools/harness/pattern.h"

#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include <cstring>
#include <random>

namespace kiln::tools::harness {
namespace {

// Block quantisation maps the largest of 128 normal values, near 2.8, to FP8's largest, 448.
constexpr float kFp8Gain = 160;

template <typename T>
float Load(const std::byte* element) {
  T stored;
  std::memcpy(static_cast<void*>(&stored), element, sizeof(T));
  return static_cast<float>(stored);
}

template <typename T>
void Store(float value, std::byte* element) {
  const T stored(value);
  std::memcpy(element, &stored, sizeof(T));
}

}  // namespace

int64_t ElementBytes(kiln_dtype dtype) {
  if (dtype == KILN_FP8_E4M3) return 1;
  if (dtype == KILN_BF16) return 2;
  return dtype == KILN_INT64 ? 8 : 4;
}

float Decode(kiln_dtype dtype, const std::byte* element) {
  if (dtype == KILN_FP8_E4M3) return Load<__nv_fp8_e4m3>(element);
  return dtype == KILN_BF16 ? Load<__nv_bfloat16>(element) : Load<float>(element);
}

void Encode(kiln_dtype dtype, float value, std::byte* element) {
  if (dtype == KILN_FP8_E4M3) return Store<__nv_fp8_e4m3>(value, element);
  return dtype == KILN_BF16 ? Store<__nv_bfloat16>(value, element) : Store<float>(value, element);
}

Pattern::Pattern(Role role, kiln_dtype dtype)
    : values_(kPeriod), bytes_(kPeriod * ElementBytes(dtype)) {
  std::mt19937 random(static_cast<unsigned>(role) + 1);
  std::normal_distribution<float> operand(0, dtype == KILN_FP8_E4M3 ? kFp8Gain : 1);
  std::uniform_real_distribution<float> scale(0.5F / kFp8Gain, 1.5F / kFp8Gain);
  const bool scales = role == Role::kAScales || role == Role::kBScales;
  for (int64_t i = 0; i < kPeriod; ++i) {
    std::byte* element = &bytes_[i * ElementBytes(dtype)];
    Encode(dtype, scales ? scale(random) : operand(random), element);
    values_[i] = Decode(dtype, element);
  }
}

}  // namespace kiln::tools::harness
