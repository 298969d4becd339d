#include "client/cli/support/shapes_file.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "client/cli/support/table_reader.h"

namespace kiln::cli {
namespace {

enum Column { kM, kN, kK, kOp, kDtype, kLayout, kGroups, kColumnCount };
constexpr std::array<absl::string_view, kColumnCount> kColumnNames = {
    "m", "n", "k", "op", "dtype", "layout", "groups"};

std::optional<Column> ColumnNamed(const std::string& heading) {
  std::string name = absl::AsciiStrToLower(heading);
  std::erase_if(name, [](char c) { return !absl::ascii_isalnum(c); });
  if (name == "operation") return kOp;
  if (name == "datatype") return kDtype;
  if (name == "group" || name == "numgroups") return kGroups;
  const auto* found = std::find(kColumnNames.begin(), kColumnNames.end(), name);
  if (found == kColumnNames.end()) return {};
  return static_cast<Column>(found - kColumnNames.begin());
}

struct Header {
  std::array<std::optional<size_t>, kColumnCount> positions;
  size_t width = 0;
  std::vector<std::string> ignored;
  std::optional<Column> repeated;
};

std::optional<Header> AsHeader(const TableRow& row) {
  Header header = {.width = row.cells.size()};
  for (size_t i = 0; i < row.cells.size(); ++i) {
    if (const std::optional<Column> column = ColumnNamed(row.cells[i])) {
      if (header.positions[*column]) header.repeated = column;
      header.positions[*column] = i;
    } else if (!row.cells[i].empty()) {
      header.ignored.push_back(row.cells[i]);
    }
  }
  if (!header.positions[kM] || !header.positions[kN] || !header.positions[kK]) return {};
  return header;
}

// Such as the "|---|---|" under a Markdown table's header, or the fence that ends a code block.
bool IsRule(const TableRow& row) {
  return absl::StrJoin(row.cells, "").find_first_not_of("-:=`") == std::string::npos;
}

// The rows from the header on, split at the separator that reveals the header.
std::vector<TableRow> RowsFromHeader(absl::string_view text) {
  for (const char separator : {',', ';', '\t', '|', ' '}) {
    std::vector<TableRow> rows = SplitTable(text, separator);
    rows.erase(rows.begin(), std::find_if(rows.begin(), rows.end(), AsHeader));
    if (!rows.empty()) return rows;
  }
  return {};
}

// NumPy writes its header as a comment, and a column of row numbers is often headed "#".
std::string UncommentHeader(std::string text) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StartsWith(line, "#") && !RowsFromHeader(line.substr(1)).empty()) {
      return text.erase(line.data() - text.data(), 1);
    }
  }
  return "";
}

absl::StatusOr<ShapeRow> ReadShapeRow(const TableRow& row, const Header& header) {
  if (row.unclosed_quote) return absl::InvalidArgumentError("a quote opens and never closes");
  if (row.cells.size() > header.width) {
    return absl::InvalidArgumentError(absl::StrCat("the row has ", row.cells.size(),
                                                   " cells, but the header has ", header.width));
  }
  const auto cell = [&](Column column) {
    const size_t position = header.positions[column].value_or(row.cells.size());
    return position < row.cells.size() ? row.cells[position] : "";
  };
  ShapeRow shape = {
      .line = row.line, .op = cell(kOp), .dtype = cell(kDtype), .layout = cell(kLayout)};
  KILN_ASSIGN_OR_RETURN(shape.dimensions.m, ParseRange("m", cell(kM)));
  KILN_ASSIGN_OR_RETURN(shape.dimensions.n, ParseCount("n", cell(kN)));
  KILN_ASSIGN_OR_RETURN(shape.dimensions.k, ParseCount("k", cell(kK)));
  if (!cell(kGroups).empty()) {
    KILN_ASSIGN_OR_RETURN(shape.groups, ParseCount("groups", cell(kGroups)));
  }
  return shape;
}

}  // namespace

v1::RequestKey ShapeRow::Key(v1::RequestKey defaults) const {
  defaults.mutable_shape()->set_n(dimensions.n);
  defaults.mutable_shape()->set_k(dimensions.k);
  if (!op.empty()) defaults.set_op(op);
  if (!dtype.empty()) defaults.set_dtype(dtype);
  if (!layout.empty()) defaults.set_layout(layout);
  if (groups != 0) defaults.set_groups(groups);
  return defaults;
}

absl::StatusOr<ShapesFile> ParseShapesFile(absl::string_view name, absl::string_view bytes) {
  const auto refuse = [&](auto... why) {
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", why...));
  };
  const absl::StatusOr<std::string> text = NormaliseText(bytes);
  if (!text.ok()) return refuse(text.status().message());
  std::vector<TableRow> rows = RowsFromHeader(*text);
  if (rows.empty()) rows = RowsFromHeader(UncommentHeader(*text));
  if (rows.empty()) return refuse("no header row names the columns m, n and k");
  if (rows.size() > kMaxShapes + 1) return refuse("more rows than the limit of ", kMaxShapes);

  ShapesFile file;
  std::vector<std::string> errors;
  Header header;
  for (const TableRow& row : rows) {
    const std::string place = absl::StrCat(name, ", line ", row.line, ": ");
    // Joined files repeat their header, perhaps in another order.
    if (std::optional<Header> next = AsHeader(row); next && !row.unclosed_quote) {
      header = *std::move(next);
      if (header.repeated) {
        errors.push_back(
            absl::StrCat(place, "two columns are named ", kColumnNames[*header.repeated]));
      }
      file.ignored_columns = header.ignored;
    } else if (absl::StatusOr<ShapeRow> shape = ReadShapeRow(row, header); shape.ok()) {
      file.rows.push_back(*std::move(shape));
    } else if (row.unclosed_quote || !IsRule(row)) {
      errors.push_back(absl::StrCat(place, shape.status().message()));
    }
  }
  KILN_RETURN_IF_ERROR(JoinErrors(absl::StatusCode::kInvalidArgument, errors));
  if (file.rows.empty()) return refuse("no shapes follow the header");
  return file;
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

}  // namespace kiln::cli
