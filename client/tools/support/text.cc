#include "client/tools/support/text.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"

namespace kiln::tools {
namespace {

struct ColumnStyle {
  size_t width = 0;
  bool right_aligned = true;
};

bool IsQuantity(const std::string& cell) {
  double number = 0;
  return cell.empty() || cell == "-" ||
         absl::SimpleAtod(cell.substr(0, cell.find_first_of(" %")), &number);
}

void PrintAligned(const std::vector<Row>& rows, std::vector<ColumnStyle> styles) {
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      styles[i].width = std::max(styles[i].width, Printable(row[i]).size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const int width = static_cast<int>(styles[i].width) * (styles[i].right_aligned ? 1 : -1);
      absl::StrAppendFormat(&line, "%*s  ", width, Printable(row[i]));
    }
    std::cout << absl::StripTrailingAsciiWhitespace(line) << '\n';
  }
}

}  // namespace

void PrintTable(const Row& header, const std::vector<Row>& rows) {
  std::vector<ColumnStyle> styles(header.size());
  std::vector<Row> lines = {header};
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) styles[i].right_aligned &= IsQuantity(row[i]);
    lines.push_back(row);
  }
  PrintAligned(lines, std::move(styles));
}

void PrintFields(const std::vector<Row>& fields) {
  PrintAligned(fields, std::vector<ColumnStyle>(2, {.right_aligned = false}));
}

void Note(absl::string_view text) { std::cerr << absl::StrCat("kiln: ", text, "\n"); }

std::string Printable(absl::string_view text) {
  constexpr uint32_t kUnsafe = U_GC_CC_MASK | U_GC_CF_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK;
  std::string shown;
  for (size_t next = 0; next < text.size();) {
    const size_t start = next;
    UChar32 character = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): the macro is ICU's.
    U8_NEXT(text.data(), next, text.size(), character);
    const absl::string_view bytes = text.substr(start, next - start);
    if (character >= 0 && (U_GET_GC_MASK(character) & kUnsafe) == 0) {
      absl::StrAppend(&shown, bytes);
    } else {
      for (const unsigned char byte : bytes) absl::StrAppendFormat(&shown, "\\x%02x", byte);
    }
  }
  return shown;
}

absl::Status JoinErrors(absl::StatusCode code, const std::vector<std::string>& errors) {
  constexpr size_t kShown = 10;
  if (errors.empty()) return absl::OkStatus();
  const auto shown = static_cast<ptrdiff_t>(std::min(errors.size(), kShown));
  std::string message = absl::StrJoin(errors.begin(), errors.begin() + shown, "\nkiln: ");
  if (errors.size() > kShown)
    absl::StrAppend(&message, "\nkiln: and ", errors.size() - kShown, " more");
  return {code, message};
}

std::string Bare(absl::string_view name) {
  std::string bare = absl::AsciiStrToLower(name);
  std::erase_if(bare, [](char c) { return absl::ascii_isspace(c) || absl::ascii_ispunct(c); });
  return bare;
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  auto scaled = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    scaled /= 1024;
    if (scaled < 1024) return absl::StrFormat("%.1f %s", scaled, unit);
  }
  return absl::StrFormat("%.1f TiB", scaled / 1024);
}

std::string FormatSeconds(double seconds) {
  if (seconds >= 1) return absl::StrFormat("%.2f s", seconds);
  return absl::StrFormat("%.*f ms", seconds < 0.01 ? 1 : 0, seconds * 1e3);
}

std::string FormatPercent(double fraction) { return absl::StrFormat("%.2f%%", 100 * fraction); }

std::string FormatDate(int64_t unix_seconds) {
  return absl::FormatTime("%Y-%m-%d %H:%M", absl::FromUnixSeconds(unix_seconds),
                          absl::LocalTimeZone());
}

std::string Count(int64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace kiln::tools
