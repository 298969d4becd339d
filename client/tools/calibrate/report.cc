#include "client/tools/calibrate/report.h"

#include "absl/strings/str_cat.h"
#include "client/tools/calibrate/plots.h"
#include "client/tools/calibrate/summary.h"

namespace kiln::tools::calibrate {
namespace {

constexpr absl::string_view kPageStart = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Kiln calibration</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .15rem 1.2rem .15rem 0; border-bottom: 1px solid #e4e4e4 }
svg { max-width: 100%; height: auto }
summary { cursor: pointer }
</style>
<h1>Kiln calibration</h1>
)";

std::string HtmlRow(const Row& row, absl::string_view tag) {
  std::string html = "<tr>";
  for (const std::string& cell : row)
    absl::StrAppend(&html, "<", tag, ">", EscapeHtml(cell), "</", tag, ">");
  return html + "</tr>\n";
}

std::string HtmlTable(const Table& table) {
  std::string html = "<table>\n";
  if (!table.header.empty()) html += HtmlRow(table.header, "th");
  for (const Row& row : table.rows) html += HtmlRow(row, "td");
  return html + "</table>\n";
}

std::string FoldedTable(absl::string_view title, const Table& table) {
  if (table.rows.empty()) return "";
  return absl::StrCat("<details><summary>", title, "</summary>", HtmlTable(table), "</details>\n");
}

}  // namespace

std::string HtmlReport(const Record& record, const std::vector<Fit>& fits) {
  std::string html = absl::StrCat(kPageStart, HtmlTable({.rows = RecordFields(record)}),
                                  FoldedTable("Failed candidates", FailureTable(record)));
  for (const Fit& fit : fits) {
    absl::StrAppend(&html, "<h2>", EscapeHtml(fit.model.name()), "</h2>\n",
                    HtmlTable({.rows = FitFields(fit)}), HtmlTable(CoefficientTable(fit)));
    absl::StrAppend(
        &html, "<h3>Predicted against measured time</h3>\n",
        "<p>Each dot is a candidate on a shape: grey in training, blue if held out.</p>\n",
        PredictionPlot(fit, fit.before, "before"), PredictionPlot(fit, fit.after, "after"));
    absl::StrAppend(
        &html, "<h3>Regret</h3>\n",
        "<p>How much slower the chosen candidate ran than the fastest, on each held-out "
        "shape: grey before the fit, blue after. Within an N&times;K, M grows to the right.</p>\n",
        RegretPlot(fit), HtmlTable(RegretTable(fit)),
        FoldedTable("Every held-out shape", HeldOutTable(fit)));
  }
  return html + "</html>\n";
}

}  // namespace kiln::tools::calibrate
