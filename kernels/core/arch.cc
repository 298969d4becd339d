#include "kernels/core/arch.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/quote.h"

namespace kiln::kernels {
namespace {

constexpr int kKiB = 1024;
constexpr auto kArchs = std::to_array<Arch>({
    {"sm_80", 80, 163 * kKiB, "A100", 108},
    {"sm_86", 86, 99 * kKiB, "A40", 84},
    {"sm_89", 89, 99 * kKiB, "L40S", 142},
    {"sm_90a", 90, 227 * kKiB, "H100 SXM", 132},
    {"sm_100", 100, 227 * kKiB, "B200", 148},
    {"sm_103", 103, 227 * kKiB, "B300", 148},
    {"sm_120", 120, 99 * kKiB, "RTX PRO 6000", 188},
    {"sm_121", 121, 99 * kKiB, "GB10", 48},
});

}  // namespace

std::span<const Arch> Archs() { return kArchs; }

absl::StatusOr<const Arch*> ParseArch(absl::string_view spelling) {
  const std::string plain =
      absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(spelling)),
                          {{"_", ""}, {"-", ""}, {".", ""}});
  absl::string_view digits = plain.empty() ? "90" : absl::StripPrefix(plain, "sm");
  if (!absl::ConsumeSuffix(&digits, "a")) absl::ConsumeSuffix(&digits, "f");
  std::vector<absl::string_view> names;
  for (const Arch& arch : kArchs) {
    if (digits == absl::StrCat(arch.capability)) return &arch;
    names.push_back(arch.name);
  }
  const bool names_a_gpu =
      !digits.empty() && std::all_of(digits.begin(), digits.end(), absl::ascii_isdigit);
  return absl::Status(
      names_a_gpu ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInvalidArgument,
      absl::StrCat("arch ", Quote(spelling), " is not supported: use ",
                   absl::StrJoin(names, ", ")));
}

}  // namespace kiln::kernels
