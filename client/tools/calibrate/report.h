#pragma once

#include <string>
#include <vector>

#include "client/tools/calibrate/fit.h"

namespace kiln::tools::calibrate {

// Returns one HTML page that loads nothing and runs no script.
std::string HtmlReport(const Record& record, const std::vector<Fit>& fits);

}  // namespace kiln::tools::calibrate
