#include "client/tools/calibrate/plots.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/tools/support/key.h"
#include "client/tools/support/text.h"

namespace kiln::tools::calibrate {
namespace {

constexpr absl::string_view kGrey = "#9a9a9a";
constexpr absl::string_view kBlue = "#1668c4";
constexpr absl::string_view kGridColour = "#e0e0e0";

// The plot area runs from (0, 0) at the bottom left to (1, 1) at the top right.
class Canvas {
 public:
  Canvas(int width, int height)
      : width_(width),
        height_(height),
        svg_(
            absl::StrFormat(R"(<svg xmlns="http://www.w3.org/2000/svg" width="%1$d" height="%2$d" )"
                            R"(viewBox="0 0 %1$d %2$d" font-size="11" fill="#444">)",
                            width + kLeft + kMargin, height + kMargin + kBottom)) {}

  void Line(double x1, double y1, double x2, double y2, absl::string_view colour) {
    absl::StrAppendFormat(&svg_, R"(<path d="M%.1f %.1fL%.1f %.1f" stroke="%s"/>)", X(x1), Y(y1),
                          X(x2), Y(y2), colour);
  }

  // `dx` and `dy` are in pixels, with y downward.
  void Text(double x, double y, int dx, int dy, absl::string_view anchor, absl::string_view text) {
    absl::StrAppendFormat(&svg_, R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)", X(x) + dx,
                          Y(y) + dy, anchor, EscapeHtml(text));
  }

  void LabelledRule(double y, absl::string_view label) {
    Line(0, y, 1, y, kGridColour);
    Text(0, y, -6, 4, "end", label);
  }

  // One path draws them all, which keeps a page of many thousands small.
  void Dots(const std::vector<std::pair<double, double>>& points, absl::string_view colour) {
    absl::StrAppend(&svg_,
                    R"(<path stroke-width="2.5" stroke-linecap="round" opacity=".6" stroke=")",
                    colour, R"(" d=")");
    for (const auto& [x, y] : points) absl::StrAppendFormat(&svg_, "M%.1f %.1fh.1", X(x), Y(y));
    svg_ += R"("/>)";
  }

  void Bar(double x, double width, double height, absl::string_view colour, absl::string_view tip) {
    absl::StrAppendFormat(
        &svg_,
        R"(<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"><title>%s</title></rect>)",
        X(x), Y(height), width * width_, height * height_ + 1, colour, EscapeHtml(tip));
  }

  std::string Finish() const { return svg_ + "</svg>\n"; }

 private:
  static constexpr int kLeft = 60;
  static constexpr int kBottom = 40;
  static constexpr int kMargin = 24;

  double X(double x) const { return kLeft + x * width_; }
  double Y(double y) const { return kMargin + (1 - y) * height_; }

  int width_;
  int height_;
  std::string svg_;
};

}  // namespace

std::string EscapeHtml(absl::string_view text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string PredictionPlot(const Fit& fit, const std::vector<double>& coefficients,
                           absl::string_view title) {
  int low = 0;
  int high = 1;
  for (const Trial& trial : fit.trials) {
    for (const Timing& timing : trial.timings) {
      low = std::min(low, static_cast<int>(std::floor(std::log10(timing.microseconds))));
      high = std::max(high, static_cast<int>(std::ceil(std::log10(timing.microseconds))));
    }
  }
  const auto place = [&](double microseconds) {
    return microseconds > 0 ? std::clamp((std::log10(microseconds) - low) / (high - low), 0.0, 1.0)
                            : 0;
  };

  Canvas canvas(380, 380);
  for (int decade = low; decade <= high; ++decade) {
    const double microseconds = std::pow(10, decade);
    const double at = place(microseconds);
    canvas.LabelledRule(at, absl::StrCat(microseconds));
    canvas.Line(at, 0, at, 1, kGridColour);
    canvas.Text(at, 0, 0, 15, "middle", absl::StrCat(microseconds));
  }
  canvas.Text(0, 1, 0, -10, "start", absl::StrCat("predicted \u00b5s, ", title, " the fit"));
  canvas.Text(0.5, 0, 0, 32, "middle", "measured \u00b5s");
  for (const bool held_out : {false, true}) {
    std::vector<std::pair<double, double>> points;
    for (const Trial& trial : fit.trials) {
      if (trial.held_out != held_out) continue;
      for (const Timing& timing : trial.timings) {
        points.emplace_back(place(timing.microseconds), place(timing.Predict(coefficients)));
      }
    }
    canvas.Dots(points, held_out ? kBlue : kGrey);
  }
  canvas.Line(0, 0, 1, 1, "#222");
  return canvas.Finish();
}

std::string RegretPlot(const Fit& fit) {
  if (fit.held_out.before.shapes == 0) return "";
  constexpr int kRules = 4;
  const double worst =
      std::max({fit.held_out.before.regret.worst(), fit.held_out.after.regret.worst(), 0.01});
  const double top = std::ceil(100 * worst / kRules) * kRules / 100;
  Canvas canvas(860, 220);
  for (int rule = 0; rule <= kRules; ++rule) {
    canvas.LabelledRule(1.0 * rule / kRules, absl::StrFormat("%.0f%%", 100 * top * rule / kRules));
  }

  const double slot = 1.0 / fit.held_out.before.shapes;
  double x = 0;
  int problems = 0;
  std::string last_problem;
  for (const Trial& trial : fit.trials) {
    if (!trial.held_out || !trial.Judges()) continue;
    const std::string problem =
        absl::StrCat(trial.key.shape().n(), "\u00d7", trial.key.shape().k());
    if (std::exchange(last_problem, problem) != problem) {
      canvas.Line(x, 0, x, 1, kGridColour);
      canvas.Text(x, 0, 0, problems++ % 2 == 0 ? 15 : 30, "start", problem);
    }
    const double before = trial.Regret(fit.before);
    const double after = trial.Regret(fit.after);
    const std::string tip =
        absl::StrCat(DescribeShape(trial.key.shape()), ": ", FormatPercent(before), " before, ",
                     FormatPercent(after), " after");
    canvas.Bar(x + 0.1 * slot, 0.4 * slot, before / top, kGrey, tip);
    canvas.Bar(x + 0.5 * slot, 0.4 * slot, after / top, kBlue, tip);
    x += slot;
  }
  return canvas.Finish();
}

}  // namespace kiln::tools::calibrate
