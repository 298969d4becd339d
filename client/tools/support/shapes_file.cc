#include "client/tools/support/shapes_file.h"

#include <algorithm>
#include <array>
#include <map>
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
#include "base/quote.h"
#include "base/status_macros.h"
#include "client/tools/support/files.h"
#include "client/tools/support/key.h"
#include "client/tools/support/table_reader.h"
#include "client/tools/support/text.h"
#include "client/tools/support/unicode.h"

namespace kiln::tools {
namespace {

constexpr size_t kMaxShapesFileBytes = size_t{4} << 20;

// Profilers and benchmarks head these columns in their own ways.
constexpr auto kOtherHeadings =
    std::to_array<std::pair<const char*, const char*>>({{"datatype", "dtype"},
                                                        {"indtype", "dtype"},
                                                        {"inputdtype", "dtype"},
                                                        {"inputtype", "dtype"},
                                                        {"outtype", "out_dtype"},
                                                        {"outputdtype", "out_dtype"},
                                                        {"outputtype", "out_dtype"},
                                                        {"dtypeout", "out_dtype"},
                                                        {"group", "groups"},
                                                        {"numgroups", "groups"}});

// A header names the column at each position, or has "" for one that is ignored.
using Header = std::vector<std::string>;

bool IsOneOf(absl::string_view name, std::initializer_list<absl::string_view> bare_names) {
  return std::ranges::find(bare_names, Bare(name)) != bare_names.end();
}

// A spreadsheet's sums would pass for a shape.
bool IsTotal(const TableRow& row) {
  const auto label =
      std::ranges::find_if_not(row.cells, [](const auto& cell) { return cell.empty(); });
  return label != row.cells.end() && IsOneOf(*label, {"total", "totals", "subtotal", "grandtotal"});
}

// A rule is the "|---|---|" under a Markdown table's header, or the fence that ends a code block.
bool IsRule(const TableRow& row) {
  return absl::StrJoin(row.cells, "").find_first_not_of("-:=`") == std::string::npos;
}

std::string PlainValue(const std::string& column, absl::string_view cell) {
  // Exporters write ="512" to keep Excel from reformatting a value.
  if (absl::ConsumePrefix(&cell, "=\"")) absl::ConsumeSuffix(&cell, "\"");
  if (!column.ends_with("dtype")) return std::string(cell);
  return std::string(absl::StripPrefix(absl::AsciiStrToLower(cell), "torch."));
}

// The families decide which columns there are, and which of them a row must fill.
class Columns {
 public:
  Columns(const Families& families, const v1::RequestKey& defaults)
      : families_(families), defaults_(defaults) {
    for (const v1::Family& family : families) {
      for (const auto& parameter : family.parameters()) {
        if (std::ranges::count(names_, parameter.name()) == 0) names_.push_back(parameter.name());
      }
    }
    for (const std::string& name : names_) by_heading_.emplace(Bare(name), name);
    by_heading_.insert(kOtherHeadings.begin(), kOtherHeadings.end());
  }

  // A header names m, and every other dimension of at least one family.
  bool IsHeader(const TableRow& row) const {
    const auto has = [&](const std::string& name) { return Has(row, name); };
    return !row.unclosed_quote && has("m") &&
           std::ranges::any_of(families_, [&](const v1::Family& family) {
             return std::ranges::all_of(MissingDimensions(family, defaults_), has);
           });
  }

  // Splits the text at the separator that reveals a header. Returns no rows if none does.
  std::vector<TableRow> RowsWithHeader(absl::string_view text) const {
    for (const char separator : {',', ';', '\t', '|', ' '}) {
      std::vector<TableRow> rows =
          SplitTable(separator == ' ' ? absl::StrReplaceAll(text, {{"\t", " "}}) : text, separator);
      if (std::ranges::any_of(rows, [&](const TableRow& row) { return IsHeader(row); }))
        return rows;
    }
    return {};
  }

  // NumPy writes its header as a comment, and a column of row numbers is often headed "#".
  std::string UncommentHeader(std::string text) const {
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      if (absl::StartsWith(line, "#") && !RowsWithHeader(line.substr(1)).empty()) {
        return text.erase(line.data() - text.data(), 1);
      }
    }
    return "";
  }

  // Adds to `ignored` the headings that it does not know.
  absl::StatusOr<Header> ReadHeader(const TableRow& row, std::span<const TableRow> body,
                                    std::vector<std::string>& ignored) const {
    const bool has_op = Has(row, "op");
    Header header;
    for (const std::string& heading : row.cells) {
      const bool is_op =
          !has_op && Bare(heading) == "operation" && NamesFamilies(body, header.size());
      const std::string name = is_op ? "op" : NameOf(heading);
      if (name.empty()) {
        if (!heading.empty()) ignored.push_back(heading);
      } else if (std::ranges::count(header, name) > 0) {
        return absl::InvalidArgumentError(absl::StrCat("two columns are named ", name));
      }
      header.push_back(name);
    }
    return header;
  }

  absl::StatusOr<Request> ReadRow(const TableRow& row, const Header& header) const {
    if (row.unclosed_quote) {
      return absl::InvalidArgumentError("a quote opens and does not close at the end of a cell");
    }
    if (row.cells.size() > header.size()) {
      return absl::InvalidArgumentError(absl::StrCat("the row has ", row.cells.size(),
                                                     " cells, but the header has ", header.size()));
    }
    std::map<std::string, std::string> cells;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (!header[i].empty()) cells[header[i]] = PlainValue(header[i], row.cells[i]);
    }
    Request request = {.key = defaults_};
    KILN_ASSIGN_OR_RETURN(request.m, ParseRange("m", cells["m"]));
    for (const auto& [name, value] : cells) {
      if (name != "m" && !value.empty()) KILN_RETURN_IF_ERROR(SetInKey(request.key, name, value));
    }
    // An op that names no family is left for the daemon to refuse, with the rows' other faults.
    if (const auto family = FindFamily(families_, request.key.op()); family.ok()) {
      for (const std::string& name : MissingDimensions(**family, defaults_)) {
        if (cells[name].empty()) return absl::InvalidArgumentError(name + " is missing");
      }
    }
    return request;
  }

  std::string IgnoredNote(const std::vector<std::string>& headings) const {
    constexpr size_t kShown = 40;
    std::set<absl::string_view> seen;
    std::vector<std::string> shown;
    for (const std::string& heading : headings) {
      if (seen.insert(heading).second && shown.size() < kShown) {
        shown.push_back(Quote(heading, Printable));
      }
    }
    if (seen.size() > kShown) shown.push_back(absl::StrCat("and ", seen.size() - kShown, " more"));
    return absl::StrCat("ignoring the column", shown.size() > 1 ? "s " : " ",
                        absl::StrJoin(shown, ", "), "; the known ones are ",
                        absl::StrJoin(names_, ", "));
  }

 private:
  std::string NameOf(absl::string_view heading) const {
    const auto found = by_heading_.find(Bare(heading));
    return found != by_heading_.end() ? found->second : "";
  }

  bool Has(const TableRow& row, absl::string_view name) const {
    return std::ranges::any_of(row.cells, [&](const auto& cell) { return NameOf(cell) == name; });
  }

  // Profilers have a column "Operation" for the names of their kernels or layers, one of which may
  // be "dense". Only Kiln's `op` names a rarer family than the first, or nothing but families.
  bool NamesFamilies(std::span<const TableRow> rows, size_t position) const {
    bool only_families = true;
    for (const TableRow& row : rows) {
      if (position >= row.cells.size()) continue;
      const auto family = FindFamily(families_, row.cells[position]);
      if (family.ok() && *family != &families_.front()) return true;
      only_families &= family.ok();
    }
    return only_families;
  }

  const Families& families_;
  const v1::RequestKey& defaults_;
  std::vector<std::string> names_ = {"m", "op"};
  std::map<std::string, std::string> by_heading_;
};

}  // namespace

absl::StatusOr<RequestList> ParseShapesFile(absl::string_view name, absl::string_view bytes,
                                            const Families& families,
                                            const v1::RequestKey& defaults) {
  const Columns columns(families, defaults);
  const auto is_header = [&](const TableRow& row) { return columns.IsHeader(row); };
  const auto refuse = [&](auto... why) {
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", why...));
  };
  const auto origin = [&](const TableRow& row) { return absl::StrCat(name, ", line ", row.line); };
  const auto about = [&](const TableRow& row, absl::string_view remark) {
    return absl::StrCat(origin(row), ": ", remark);
  };
  const std::string text =
      absl::StrReplaceAll(FoldWidth(DecodeText(bytes)), {{"\u201c", "\""}, {"\u201d", "\""}});
  std::vector<TableRow> rows = columns.RowsWithHeader(text);
  if (rows.empty()) rows = columns.RowsWithHeader(columns.UncommentHeader(text));
  if (rows.empty()) {
    return refuse(
        "no header row names the columns m, n and k, or those that the family has; if this is not "
        "a text file, save it as CSV in UTF-8");
  }
  const auto first_header = std::ranges::find_if(rows, is_header);
  if (std::cmp_greater(rows.end() - first_header, kMaxShapes + 1)) {
    return refuse("more rows than the limit of ", kMaxShapes);
  }

  RequestList file;
  std::vector<std::string> errors;
  std::vector<std::string> ignored;
  // Joined files repeat their header, perhaps in another order.
  for (auto next = first_header; next != rows.end();) {
    const auto top = next;
    next = std::find_if(top + 1, rows.end(), is_header);
    const std::span<const TableRow> body(top + 1, next);
    const absl::StatusOr<Header> header = columns.ReadHeader(*top, body, ignored);
    if (!header.ok()) {
      errors.push_back(about(*top, header.status().message()));
      continue;
    }
    if (top == first_header) {
      const auto stray = std::find_if(rows.begin(), top, [&](const TableRow& row) {
        return columns.ReadRow(row, *header).ok();
      });
      if (stray != top) file.notes.push_back(about(*stray, "ignoring the shapes above the header"));
    }
    for (const TableRow& row : body) {
      if (!row.unclosed_quote && IsTotal(row)) {
        file.notes.push_back(about(row, "ignoring a row of totals"));
      } else if (absl::StatusOr<Request> shape = columns.ReadRow(row, *header); shape.ok()) {
        file.requests.emplace_back(*std::move(shape)).origin = origin(row);
      } else if (row.unclosed_quote || !IsRule(row)) {
        errors.push_back(about(row, shape.status().message()));
      }
    }
  }
  if (!ignored.empty())
    file.notes.push_back(absl::StrCat(name, ": ", columns.IgnoredNote(ignored)));
  KILN_RETURN_IF_ERROR(JoinErrors(absl::StatusCode::kInvalidArgument, errors));
  if (file.requests.empty()) return refuse("no shapes follow the header");
  return file;
}

absl::StatusOr<std::vector<Request>> ReadShapesFile(const std::string& path,
                                                    const Families& families,
                                                    const v1::RequestKey& defaults) {
  KILN_ASSIGN_OR_RETURN(const std::string bytes, ReadInput(path, kMaxShapesFileBytes));
  KILN_ASSIGN_OR_RETURN(RequestList file, ParseShapesFile(path, bytes, families, defaults));
  for (const std::string& note : file.notes) Note(note);
  return std::move(file.requests);
}

}  // namespace kiln::tools
