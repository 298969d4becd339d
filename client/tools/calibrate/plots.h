#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/tools/calibrate/fit.h"

// The report's plots are inline SVG.
namespace kiln::tools::calibrate {

std::string EscapeHtml(absl::string_view text);

// Plots every timing's predicted against its measured time, on log scales.
std::string PredictionPlot(const Fit& fit, const std::vector<double>& coefficients,
                           absl::string_view title);

// Draws a pair of bars for each complete held-out trial, or nothing if there is none.
std::string RegretPlot(const Fit& fit);

}  // namespace kiln::tools::calibrate
