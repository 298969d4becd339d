#include "client/tools/support/shapes_file.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "client/tools/support/table_reader.h"
#include "client/tools/support/unicode.h"

namespace kiln::tools {
namespace {

enum Column { kM, kN, kK, kOp, kDtype, kOutDtype, kLayout, kGroups, kGroupLayout, kColumnCount };
constexpr std::array<absl::string_view, kColumnCount> kColumnNames = {
    "m", "n", "k", "op", "dtype", "out_dtype", "layout", "groups", "group_layout"};

// "Out dtype" and "out_dtype" are both "outdtype".
std::string Bare(absl::string_view name) {
  std::string bare = absl::AsciiStrToLower(name);
  std::erase_if(bare, [](char c) { return absl::ascii_isspace(c) || absl::ascii_ispunct(c); });
  return bare;
}

bool IsOneOf(absl::string_view name, std::initializer_list<absl::string_view> bare_names) {
  return std::ranges::find(bare_names, Bare(name)) != bare_names.end();
}

std::optional<Column> ColumnNamed(absl::string_view heading) {
  static const auto* const kColumns =
      new std::map<std::string, Column>{{"m", kM},
                                        {"n", kN},
                                        {"k", kK},
                                        {"op", kOp},
                                        {"dtype", kDtype},
                                        {"datatype", kDtype},
                                        {"indtype", kDtype},
                                        {"inputdtype", kDtype},
                                        {"inputtype", kDtype},
                                        {"outdtype", kOutDtype},
                                        {"outtype", kOutDtype},
                                        {"outputdtype", kOutDtype},
                                        {"outputtype", kOutDtype},
                                        {"dtypeout", kOutDtype},
                                        {"layout", kLayout},
                                        {"group", kGroups},
                                        {"groups", kGroups},
                                        {"numgroups", kGroups},
                                        {"grouplayout", kGroupLayout}};
  const auto found = kColumns->find(Bare(heading));
  if (found == kColumns->end()) return {};
  return found->second;
}

bool IsHeader(const TableRow& row) {
  return !row.unclosed_quote && std::ranges::all_of(std::array{kM, kN, kK}, [&](Column column) {
    return std::ranges::find(row.cells, column, ColumnNamed) != row.cells.end();
  });
}

// Profilers have a column "Operation" for the names of their kernels or layers, one of which may be
// "dense". Only Kiln's `op` has its rarer names, or no others.
bool NamesOperations(std::span<const TableRow> rows, size_t position) {
  bool only_gemms = true;
  for (const TableRow& row : rows) {
    if (position >= row.cells.size()) continue;
    const std::string name = Bare(row.cells[position]);
    if (IsOneOf(absl::StripPrefix(name, "grouped"),
                {"contiguous", "masked", "stacked", "hcprenorm"})) {
      return true;
    }
    only_gemms &= IsOneOf(name, {"", "gemm", "dense"});
  }
  return only_gemms;
}

struct Header {
  std::array<std::optional<size_t>, kColumnCount> positions;
  size_t width = 0;
};

// Adds to `ignored` the headings that it does not know.
absl::StatusOr<Header> ReadHeader(const TableRow& row, std::span<const TableRow> body,
                                  std::vector<std::string>& ignored) {
  const bool has_op = std::ranges::find(row.cells, kOp, ColumnNamed) != row.cells.end();
  Header header = {.width = row.cells.size()};
  for (size_t i = 0; i < row.cells.size(); ++i) {
    const std::string& heading = row.cells[i];
    std::optional<Column> column = ColumnNamed(heading);
    if (!has_op && Bare(heading) == "operation" && NamesOperations(body, i)) column = kOp;
    if (!column) {
      if (!heading.empty()) ignored.push_back(heading);
    } else if (std::exchange(header.positions[*column], i)) {
      return absl::InvalidArgumentError(
          absl::StrCat("two columns are named ", kColumnNames[*column]));
    }
  }
  return header;
}

std::string IgnoredColumnsNote(const std::vector<std::string>& headings) {
  constexpr size_t kShown = 40;
  std::set<absl::string_view> seen;
  std::vector<std::string> names;
  for (const std::string& heading : headings) {
    if (seen.insert(heading).second && names.size() < kShown) names.push_back(Quoted(heading));
  }
  if (seen.size() > kShown) names.push_back(absl::StrCat("and ", seen.size() - kShown, " more"));
  return absl::StrCat("ignoring the column", names.size() > 1 ? "s " : " ",
                      absl::StrJoin(names, ", "), "; the known ones are ",
                      absl::StrJoin(kColumnNames, ", "));
}

// A spreadsheet's sums would pass for a shape.
bool IsTotal(const TableRow& row) {
  const auto label =
      std::ranges::find_if_not(row.cells, [](const auto& cell) { return cell.empty(); });
  return label != row.cells.end() && IsOneOf(*label, {"total", "totals", "subtotal", "grandtotal"});
}

// Such as the "|---|---|" under a Markdown table's header, or the fence that ends a code block.
bool IsRule(const TableRow& row) {
  return absl::StrJoin(row.cells, "").find_first_not_of("-:=`") == std::string::npos;
}

// The rows, split at the separator that reveals a header. None if no separator does.
std::vector<TableRow> RowsWithHeader(absl::string_view text) {
  for (const char separator : {',', ';', '\t', '|', ' '}) {
    std::vector<TableRow> rows =
        SplitTable(separator == ' ' ? absl::StrReplaceAll(text, {{"\t", " "}}) : text, separator);
    if (std::ranges::any_of(rows, IsHeader)) return rows;
  }
  return {};
}

// NumPy writes its header as a comment, and a column of row numbers is often headed "#".
std::string UncommentHeader(std::string text) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StartsWith(line, "#") && !RowsWithHeader(line.substr(1)).empty()) {
      return text.erase(line.data() - text.data(), 1);
    }
  }
  return "";
}

absl::StatusOr<ShapeRow> ReadShapeRow(const TableRow& row, const Header& header) {
  if (row.unclosed_quote) {
    return absl::InvalidArgumentError("a quote opens and does not close at the end of a cell");
  }
  if (row.cells.size() > header.width) {
    return absl::InvalidArgumentError(absl::StrCat("the row has ", row.cells.size(),
                                                   " cells, but the header has ", header.width));
  }
  const auto cell = [&](Column column) {
    const size_t position = header.positions[column].value_or(row.cells.size());
    absl::string_view text;
    if (position < row.cells.size()) text = row.cells[position];
    // Exporters write ="512" to keep Excel from reformatting a value.
    if (absl::ConsumePrefix(&text, "=\"")) absl::ConsumeSuffix(&text, "\"");
    return std::string(text);
  };
  const auto dtype = [&](Column column) {
    return std::string(absl::StripPrefix(absl::AsciiStrToLower(cell(column)), "torch."));
  };
  ShapeRow shape = {.line = row.line,
                    .op = cell(kOp),
                    .dtype = dtype(kDtype),
                    .layout = cell(kLayout),
                    .group_layout = cell(kGroupLayout),
                    .out_dtype = dtype(kOutDtype)};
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
  if (!group_layout.empty()) defaults.set_group_layout(group_layout);
  if (!out_dtype.empty()) defaults.set_out_dtype(out_dtype);
  return defaults;
}

absl::StatusOr<ShapesFile> ParseShapesFile(absl::string_view name, absl::string_view bytes) {
  const auto refuse = [&](auto... why) {
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", why...));
  };
  const auto about = [&](const TableRow& row, absl::string_view remark) {
    return absl::StrCat(name, ", line ", row.line, ": ", remark);
  };
  const std::string text =
      absl::StrReplaceAll(FoldWidth(DecodeText(bytes)), {{"\u201c", "\""}, {"\u201d", "\""}});
  std::vector<TableRow> rows = RowsWithHeader(text);
  if (rows.empty()) rows = RowsWithHeader(UncommentHeader(text));
  if (rows.empty()) {
    return refuse(
        "no header row names the columns m, n and k; if this is not a text file, save it as CSV "
        "in UTF-8");
  }
  const auto first_header = std::ranges::find_if(rows, IsHeader);
  if (std::cmp_greater(rows.end() - first_header, kMaxShapes + 1)) {
    return refuse("more rows than the limit of ", kMaxShapes);
  }

  ShapesFile file;
  std::vector<std::string> errors;
  std::vector<std::string> ignored;
  // Joined files repeat their header, perhaps in another order.
  for (auto next = first_header; next != rows.end();) {
    const auto top = next;
    next = std::find_if(top + 1, rows.end(), IsHeader);
    const std::span<const TableRow> body(top + 1, next);
    const absl::StatusOr<Header> header = ReadHeader(*top, body, ignored);
    if (!header.ok()) {
      errors.push_back(about(*top, header.status().message()));
      continue;
    }
    if (top == first_header) {
      const auto stray = std::find_if(
          rows.begin(), top, [&](const TableRow& row) { return ReadShapeRow(row, *header).ok(); });
      if (stray != top) file.notes.push_back(about(*stray, "ignoring the shapes above the header"));
    }
    for (const TableRow& row : body) {
      if (!row.unclosed_quote && IsTotal(row)) {
        file.notes.push_back(about(row, "ignoring a row of totals"));
      } else if (absl::StatusOr<ShapeRow> shape = ReadShapeRow(row, *header); shape.ok()) {
        file.rows.push_back(*std::move(shape));
      } else if (row.unclosed_quote || !IsRule(row)) {
        errors.push_back(about(row, shape.status().message()));
      }
    }
  }
  if (!ignored.empty()) file.notes.push_back(absl::StrCat(name, ": ", IgnoredColumnsNote(ignored)));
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

}  // namespace kiln::tools
