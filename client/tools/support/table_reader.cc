#include "client/tools/support/table_reader.h"

#include <csv.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace kiln::tools {
namespace {

// A spreadsheet's error value also starts with "#", and its row must not vanish as a comment.
bool StartsComment(absl::string_view text) {
  constexpr std::array kErrors = {"#N/A",  "#DIV/0!", "#NAME?",  "#NULL!",
                                  "#NUM!", "#REF!",   "#SPILL!", "#VALUE!"};
  return absl::StartsWith(text, "#") && std::ranges::none_of(kErrors, [&](const char* error) {
           return absl::StartsWith(text, error);
         });
}

// After a row, "#" needs a blank or the line's end behind it, so that "layer #3" stays a cell.
absl::string_view WithoutComment(absl::string_view line, bool quoted) {
  if (!quoted && StartsComment(absl::StripLeadingAsciiWhitespace(line))) return "";
  for (size_t i = 0; i < line.size(); ++i) {
    quoted ^= line[i] == '"';
    if (!quoted && line[i] == '#' && (i + 1 == line.size() || absl::ascii_isblank(line[i + 1]))) {
      return line.substr(0, i);
    }
  }
  return line;
}

// Feeds libcsv a line at a time, since it knows neither line numbers nor comments.
class RowCollector {
 public:
  explicit RowCollector(char separator) {
    csv_init(&parser_, CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    csv_set_delim(&parser_, separator);
  }
  RowCollector(const RowCollector&) = delete;
  RowCollector& operator=(const RowCollector&) = delete;
  ~RowCollector() { csv_free(&parser_); }

  void AddLine(int number, absl::string_view line) {
    const bool continues_row = row_.line != 0;
    if (!continues_row) row_.line = number;
    const std::string text = absl::StrCat(WithoutComment(line, continues_row), "\n");
    quotes_ += std::ranges::count(text, '"');
    csv_parse(&parser_, text.data(), text.size(), EndCell, EndRow, this);
    // After `"big" layer`, libcsv would take the rows that follow for more of that cell.
    if (quotes_ % 2 == 0) EndOpenRow();
  }

  std::vector<TableRow> Finish() {
    EndOpenRow();
    return std::move(rows_);
  }

 private:
  static void EndCell(void* cell, size_t size, void* collector) {
    RowCollector& self = *static_cast<RowCollector*>(collector);
    if (cell == nullptr && csv_get_delim(&self.parser_) == ' ') return;
    self.row_.cells.emplace_back(absl::StripAsciiWhitespace({static_cast<char*>(cell), size}));
  }

  static void EndRow(int /*terminator*/, void* collector) {
    RowCollector& self = *static_cast<RowCollector*>(collector);
    TableRow row = std::exchange(self.row_, {});
    self.quotes_ = 0;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    // A spreadsheet quotes a comment that holds the separator.
    const bool has_data = !row.cells.empty() && !StartsComment(row.cells.front());
    if (has_data || row.unclosed_quote) self.rows_.push_back(std::move(row));
  }

  void EndOpenRow() {
    if (row_.line == 0) return;
    row_.unclosed_quote = true;
    csv_fini(&parser_, EndCell, EndRow, this);
  }

  csv_parser parser_{};
  std::vector<TableRow> rows_;
  // These are the row being read, whose line is 0 between rows, and the quotes that it has so far.
  TableRow row_;
  ptrdiff_t quotes_ = 0;
};

}  // namespace

std::vector<TableRow> SplitTable(absl::string_view text, char separator) {
  RowCollector collector(separator);
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) collector.AddLine(++number, line);
  return collector.Finish();
}

}  // namespace kiln::tools
