#pragma once

#include <string>
#include <vector>

#include "client/tools/calibrate/fit.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"

// The terminal and the HTML report share these tables.
namespace kiln::tools::calibrate {

struct Table {
  Row header;
  std::vector<Row> rows;
};

// Each row of these is a name and a value.
std::vector<Row> RecordFields(const Record& record);
std::vector<Row> FitFields(const Fit& fit);

Table CoefficientTable(const Fit& fit);
Table RegretTable(const Fit& fit);
// Lists the complete held-out trials, the greatest regret after the fit first.
Table HeldOutTable(const Fit& fit);
Table FailureTable(const Record& record);

void PrintSummary(const Record& record, const std::vector<Fit>& fits);
Json SummaryJson(const Record& record, const std::vector<Fit>& fits);

}  // namespace kiln::tools::calibrate
