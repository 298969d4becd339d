#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln::tools {

// Both ends are included.
struct Range {
  int64_t first = 0;
  int64_t last = 0;
  bool operator==(const Range&) const = default;
};

// Reads a whole number as people and spreadsheets write it: 4096, 4096.0, 4,096, 4 096
// or 4.096E+03. "4.000" could be either 4 or 4000, and "024" the end of 1,024: both are refused.
// Errors begin with `name`.
absl::StatusOr<int64_t> ParseCount(absl::string_view name, absl::string_view text);

// Reads a count, or two such as "1..8192".
absl::StatusOr<Range> ParseRange(absl::string_view name, absl::string_view text);

// Reads a size such as "4096", "500M" or "1.5GiB", in powers of 1024.
absl::StatusOr<int64_t> ParseByteSize(absl::string_view text);

// Writes what ParseRange reads.
std::string FormatRange(const Range& range);

}  // namespace kiln::tools
