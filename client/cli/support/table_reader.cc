#include "client/cli/support/table_reader.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace kiln::cli {
namespace {

// Only ASCII, and the few marks that stand in numbers and ranges, mean anything to the reader.
std::string FromUtf16(absl::string_view bytes, bool little_endian) {
  std::string text;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const auto first = static_cast<unsigned char>(bytes[i]);
    const auto second = static_cast<unsigned char>(bytes[i + 1]);
    const int unit = little_endian ? first | second << 8 : second | first << 8;
    if (unit == 0xa0 || unit == 0x202f || unit == 0x2009) {
      text += ' ';
    } else if (unit == 0x2013 || unit == 0x2026) {
      text += "..";
    } else if (unit != 0xfeff && unit != 0x200b) {
      text += unit < 0x80 ? static_cast<char>(unit) : '?';
    }
  }
  return text;
}

// East Asian keyboards type ASCII's letters, digits and marks in a full-width form: U+FF01 is "!".
std::string NarrowFullWidth(absl::string_view utf8) {
  std::string text;
  while (!utf8.empty()) {
    const bool wide =
        utf8.size() >= 3 && utf8.substr(0, 3) >= "\uff01" && utf8.substr(0, 3) <= "\uff5e";
    text += wide ? static_cast<char>(((utf8[1] & 1) << 6 | (utf8[2] & 0x3f)) + ' ') : utf8[0];
    utf8.remove_prefix(wide ? 3 : 1);
  }
  return text;
}

// A spreadsheet's error value also starts with "#", and its row must not vanish as a comment.
bool StartsComment(absl::string_view text) {
  constexpr std::array kErrors = {"#N/A",  "#DIV/0!", "#NAME?",  "#NULL!",
                                  "#NUM!", "#REF!",   "#SPILL!", "#VALUE!"};
  return absl::StartsWith(text, "#") &&
         std::none_of(kErrors.begin(), kErrors.end(),
                      [&](const char* error) { return absl::StartsWith(text, error); });
}

class Splitter {
 public:
  Splitter(absl::string_view text, char separator) : rest_(text), separator_(separator) {}

  bool done() const { return rest_.empty(); }

  TableRow NextRow() {
    TableRow row = {.line = line_};
    do {
      row.cells.push_back(NextCell(row));
    } while (!done() && Take() != '\n');
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    // A spreadsheet quotes a comment that holds the separator.
    if (!row.cells.empty() && StartsComment(row.cells.front())) row.cells.clear();
    return row;
  }

 private:
  bool IsSeparator(char c) const {
    return separator_ == ' ' ? absl::ascii_isblank(c) : c == separator_;
  }

  char Take() {
    const char c = rest_.front();
    rest_.remove_prefix(1);
    if (c == '\n') ++line_;
    return c;
  }

  // Stops before the separator or line end that follows the cell.
  std::string NextCell(TableRow& row) {
    while (!done() && absl::ascii_isblank(rest_.front()) &&
           (separator_ == ' ' || !IsSeparator(rest_.front()))) {
      Take();
    }
    std::string cell;
    if (absl::ConsumePrefix(&rest_, "\"") || absl::ConsumePrefix(&rest_, "=\"")) {
      row.unclosed_quote |= !ReadQuoted(cell);
    }
    while (!done() && rest_.front() != '\n' && !IsSeparator(rest_.front())) {
      if (AtComment(row, cell)) {
        rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      } else {
        cell += Take();
      }
    }
    return std::string(absl::StripAsciiWhitespace(cell));
  }

  // Within a line "#" needs a blank or the line's end after it, so that "layer #3" stays a
  // cell and the cells after it are not lost.
  bool AtComment(const TableRow& row, const std::string& cell) const {
    if (!StartsComment(rest_)) return false;
    if (row.cells.empty() && cell.empty()) return true;
    return rest_.size() == 1 || absl::ascii_isspace(rest_[1]);
  }

  bool ReadQuoted(std::string& cell) {
    while (!done()) {
      const char c = Take();
      if (c == '"' && !absl::ConsumePrefix(&rest_, "\"")) return true;
      cell += c;
    }
    return false;
  }

  absl::string_view rest_;
  char separator_;
  int line_ = 1;
};

}  // namespace

absl::StatusOr<std::string> NormaliseText(absl::string_view bytes) {
  std::string text(bytes);
  if (bytes.size() >= 2) {
    const bool little_endian = absl::StartsWith(bytes, "\xff\xfe") || bytes[1] == '\0';
    const bool big_endian = absl::StartsWith(bytes, "\xfe\xff") || bytes[0] == '\0';
    if (little_endian || big_endian) text = FromUtf16(bytes, little_endian);
  }
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError("this is not a text file: save it as CSV");
  }
  return absl::StrReplaceAll(NarrowFullWidth(text), {{"\r\r\n", "\n"},
                                                     {"\r\n", "\n"},
                                                     {"\r", "\n"},
                                                     {"\x1a", ""},
                                                     {"\ufeff", ""},
                                                     {"\u200b", ""},
                                                     {"\u00a0", " "},
                                                     {"\u2009", " "},
                                                     {"\u202f", " "},
                                                     {"\u201c", "\""},
                                                     {"\u201d", "\""}});
}

std::vector<TableRow> SplitTable(absl::string_view text, char separator) {
  std::vector<TableRow> rows;
  for (Splitter splitter(text, separator); !splitter.done();) {
    TableRow row = splitter.NextRow();
    if (!row.cells.empty() || row.unclosed_quote) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace kiln::cli
