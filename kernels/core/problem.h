#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kiln/v1/key.pb.h"

namespace kiln::kernels {

// Kernels index rows and columns with 32 bits, and add a tile or two to them.
inline constexpr int64_t kMaxM = int64_t{1} << 30;
inline constexpr int64_t kMaxN = int64_t{1} << 24;
inline constexpr int64_t kMaxK = int64_t{1} << 24;
inline constexpr int64_t kMaxGroups = 4096;
inline constexpr int kMaxSmCount = 1024;

enum class Op { kGemm, kGroupedContiguous, kGroupedMasked, kGroupedStacked, kHcPrenorm };
enum class Dtype { kFp8, kBf16, kTf32, kFp32 };
enum class GroupLayout { kNone, kIndex, kPrefixSum, kCounts, kSizes, kOffsets };

struct Arch {
  absl::string_view name;  // As the compilers spell it.
  int capability;          // 90 for sm_90a.
  int max_shared_bytes;    // Of one block.
  absl::string_view usual_card;
  int usual_sm_count;
};

// A valid request key less its M: everything that a plan depends on.
struct Problem {
  const Arch* arch = nullptr;
  int sm_count = 0;
  Op op = Op::kGemm;
  Dtype dtype = Dtype::kFp8;
  Dtype out_dtype = Dtype::kBf16;
  bool a_k_major = true;
  bool b_k_major = true;
  int64_t n = 0;
  int64_t k = 0;
  int64_t groups = 1;
  GroupLayout group_layout = GroupLayout::kNone;
  bool accumulate = false;
  bool batch_invariant = false;
  bool zero_padding = false;
  std::string force_tile;
};

std::span<const Arch> Archs();

// Accepts "sm_90a", "sm90", "90", "9.0" and the like.
absl::StatusOr<const Arch*> ParseArch(absl::string_view spelling);

// Fills in defaults and checks every field but `compiler` and `gpu_model`. An error names the
// field, its value and what would be valid.
absl::StatusOr<Problem> ParseProblem(const v1::RequestKey& key);

// The one spelling of `problem`, with no `shape.m`, `compiler` or `gpu_model`.
v1::RequestKey ToKey(const Problem& problem);

// Such as "gemm fp8 nt n=4096 k=7168".
std::string Describe(const Problem& problem);

// A caller's text, escaped and cut short for an error message.
std::string Quote(absl::string_view text);

}  // namespace kiln::kernels
