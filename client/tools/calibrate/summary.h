#pragma once

#include <string>
#include <vector>

#include "client/tools/calibrate/fit.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"

// The tables that the terminal and the HTML report share.
namespace kiln::calibrate {

struct Table {
  cli::Row header;
  std::vector<cli::Row> rows;
};

// Names and values.
std::vector<cli::Row> RecordFields(const Record& record);
std::vector<cli::Row> FitFields(const Fit& fit);

Table CoefficientTable(const Fit& fit);
Table RegretTable(const Fit& fit);
// The complete held-out trials, the greatest regret after the fit first.
Table HeldOutTable(const Fit& fit);
Table FailureTable(const Record& record);

void PrintSummary(const Record& record, const std::vector<Fit>& fits);
cli::Json SummaryJson(const Record& record, const std::vector<Fit>& fits);

}  // namespace kiln::calibrate
