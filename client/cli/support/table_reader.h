#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln::cli {

struct TableRow {
  int line = 0;  // Where the row starts, from 1.
  std::vector<std::string> cells;
  // A quote opens in this row and never closes, so the row took the rest of the text.
  bool unclosed_quote = false;
};

// Makes plain text of a file as editors and spreadsheets save it: from UTF-16 or with a byte-order
// mark, with any line ends, with typographic spaces and full-width forms. Refuses a binary file.
absl::StatusOr<std::string> NormaliseText(absl::string_view bytes);

// Splits normalised text at `separator`, where ' ' stands for any run of blanks. Cells are trimmed
// and unquoted. "#" starts a comment. Blank rows and a row's trailing empty cells are dropped.
std::vector<TableRow> SplitTable(absl::string_view text, char separator);

}  // namespace kiln::cli
