#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"

namespace kiln {

// Reads "4096", "500M" or "1.5GiB", in powers of 1024. Returns nothing if it is not a size.
inline std::optional<int64_t> ReadByteSize(absl::string_view text) {
  constexpr double kMaxBytes = 0x1p60;
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view number = lower;
  if (!absl::ConsumeSuffix(&number, "ib")) absl::ConsumeSuffix(&number, "b");
  const size_t unit = number.empty() ? 0 : absl::string_view("kmgtp").find(number.back()) + 1;
  if (unit > 0) number.remove_suffix(1);
  double count = 0;
  if (!absl::SimpleAtod(number, &count)) return std::nullopt;
  const double bytes = std::ldexp(count, 10 * static_cast<int>(unit));
  if (bytes >= 0 && bytes <= kMaxBytes) return static_cast<int64_t>(bytes);
  return std::nullopt;
}

}  // namespace kiln
