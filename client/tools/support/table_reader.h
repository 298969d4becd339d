#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace kiln::tools {

struct TableRow {
  int line = 0;  // The row starts on this line, counted from 1.
  std::vector<std::string> cells;
  // A quote opens in this row and does not close at the end of a cell, so the cells are not sound.
  bool unclosed_quote = false;
};

// Splits decoded text at `separator`, where ' ' stands for any run of spaces. Cells are trimmed and
// unquoted. "#" starts a comment. Blank rows and a row's trailing empty cells are dropped.
std::vector<TableRow> SplitTable(absl::string_view text, char separator);

}  // namespace kiln::tools
