#include "client/tools/support/dimensions.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/byte_size.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "client/tools/support/text.h"

namespace kiln::tools {
namespace {

// This is exact as a double, and far past any dimension that the daemon accepts.
constexpr double kMaxCount = 1e15;

bool AllDigits(absl::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), absl::ascii_isdigit);
}

// Reads "1234.0" and "1.234E+03", with `point` as the decimal mark.
std::optional<double> ReadPlain(std::string text, char point) {
  if (text.find_first_not_of(std::string("0123456789eE+") + point) != std::string::npos) return {};
  std::replace(text.begin(), text.end(), point, '.');
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || value != std::floor(value)) return {};
  return value;
}

// Reads "1,234" and "1,234.00", with `point` as the decimal mark and any other between thousands.
std::optional<double> ReadGrouped(absl::string_view text, char point) {
  const absl::string_view whole = text.substr(0, text.find(point));
  const std::vector<absl::string_view> groups = absl::StrSplit(whole, absl::ByAnyChar(",. '_"));
  if (groups.size() < 2 || groups[0].size() > 3 || absl::StartsWith(groups[0], "0")) return {};
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!AllDigits(groups[i]) || (i > 0 && groups[i].size() != 3)) return {};
  }
  return ReadPlain(absl::StrCat(absl::StrJoin(groups, ""), text.substr(whole.size())), point);
}

}  // namespace

absl::StatusOr<int64_t> ParseCount(absl::string_view name, absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const auto refuse = [&](auto... why) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is ", Quote(text, Printable), ", ", why...));
  };
  if (text.empty()) return absl::InvalidArgumentError(absl::StrCat(name, " is missing"));
  if (text.size() > 1 && text[0] == '0' && absl::ascii_isdigit(text[1])) {
    return refuse(
        "which could be the end of a number such as 1,024: write no leading zero "
        "and no comma in a number");
  }

  std::optional<double> value;
  for (const char point : {'.', ','}) {
    for (const auto reading : {ReadPlain(std::string{text}, point), ReadGrouped(text, point)}) {
      if (reading && value && *reading != *value) {
        return refuse("which could be ", std::min(*value, *reading), " or ",
                      std::max(*value, *reading), ": write digits alone");
      }
      if (reading) value = reading;
    }
  }
  if (!value) return refuse("which is not a whole number of 0 or more");
  if (*value > kMaxCount) return refuse("which is too large");
  return static_cast<int64_t>(*value);
}

absl::StatusOr<Range> ParseRange(absl::string_view name, absl::string_view text) {
  // Editors turn dots into an ellipsis and hyphens into dashes.
  const std::string plain = absl::StrReplaceAll(
      text, {{"...", "~"}, {"..", "~"}, {"\u2026", "~"}, {"\u2013", "~"}, {"-", "~"}});
  const std::vector<absl::string_view> ends = absl::StrSplit(plain, '~');
  const bool is_range = ends.size() == 2 && !absl::StripAsciiWhitespace(ends[0]).empty();
  Range range;
  KILN_ASSIGN_OR_RETURN(range.first, ParseCount(name, is_range ? ends[0] : text));
  if (!is_range) return Range{range.first, range.first};
  KILN_ASSIGN_OR_RETURN(range.last, ParseCount(absl::StrCat("the end of ", name), ends[1]));
  if (range.last < range.first) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is ", Quote(text, Printable), ", which ends before it starts"));
  }
  return range;
}

absl::StatusOr<int64_t> ParseByteSize(absl::string_view text) {
  if (const std::optional<int64_t> bytes = ReadByteSize(text)) return *bytes;
  return absl::InvalidArgumentError(
      absl::StrCat(Quote(text, Printable), " is not a size such as 500M or 2G"));
}

std::string FormatRange(const Range& range) {
  if (range.first == range.last) return absl::StrCat(range.first);
  return absl::StrCat(range.first, "..", range.last);
}

}  // namespace kiln::tools
