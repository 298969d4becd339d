#include "client/tools/calibrate/summary.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/cuda_version.h"
#include "client/tools/support/key.h"

namespace kiln::tools::calibrate {
namespace {

void PrintFirstRows(Table table, size_t count) {
  if (table.rows.empty()) return;
  table.rows.resize(std::min(table.rows.size(), count));
  std::cout << '\n';
  PrintTable(table.header, table.rows);
}

Json ComparisonJson(const Comparison& comparison) {
  return Json::object({{"shapes", comparison.before.shapes},
                       {"exhaustive_shapes", comparison.exhaustive_shapes},
                       {"planned_shapes", comparison.plans_before.shapes},
                       {"regret_of_plans", comparison.plans_before.regret},
                       {"planned_shapes_after", comparison.plans_after.shapes},
                       {"regret_of_plans_after", comparison.plans_after.regret},
                       {"regret_before", comparison.before.regret},
                       {"regret_after", comparison.after.regret}});
}

}  // namespace

std::vector<Row> RecordFields(const Record& record) {
  const v1::RecordHeader& header = record.header;
  return {
      {"gpu", header.gpu_model()},
      {"software", absl::StrCat("Kiln ", header.kiln_version(), ", toolkit CUDA ",
                                CudaVersionName(header.toolkit_version()), ", driver CUDA ",
                                CudaVersionName(header.driver_version()))},
      {"measurements",
       absl::StrCat(record.measurements.size(), " with a ", header.cache_policy(),
                    " cache, of which ", FailureTable(record).rows.size(), " failed")},
  };
}

std::vector<Row> FitFields(const Fit& fit) {
  const std::string objection = fit.Objection();
  return {
      {"cost model", fit.model.name()},
      {"fitted to", absl::StrCat(Count(fit.training_measurements, "measurement"),
                                 ", with a median error of ", FormatPercent(fit.median_error))},
      {"rank",
       absl::StrCat(fit.rank, " of ", std::count(fit.observed.begin(), fit.observed.end(), true))},
      {"condition number", absl::StrFormat("%.3g", fit.condition_number)},
      {"spread of samples",
       absl::StrCat(FormatPercent(fit.median_spread), " median, ", FormatPercent(fit.high_spread),
                    " at the 95th percentile")},
      {"fit to apply", objection.empty() ? "yes" : "no, as " + objection},
  };
}

Table CoefficientTable(const Fit& fit) {
  Table table = {{"feature", "before", "after", ""}};
  for (int i = 0; i < fit.model.feature_names_size(); ++i) {
    table.rows.push_back({fit.model.feature_names(i), absl::StrFormat("%.6g", fit.before[i]),
                          absl::StrFormat("%.6g", fit.after[i]),
                          fit.observed[i] ? "" : "kept: no training shape has it"});
  }
  return table;
}

Table RegretTable(const Fit& fit) {
  Table table = {{"regret on", "of the choice by", "shapes", "mean", "worst", "against"}};
  for (const auto& [kind, c] : {std::pair{"training", fit.training}, {"held out", fit.held_out}}) {
    const std::string against = c.exhaustive_shapes == c.before.shapes ? "every valid candidate"
                                                                       : "the candidates measured";
    for (const auto& [chooser, score] : {std::pair{"the model before", c.before},
                                         {"the model after", c.after},
                                         {"the plans before", c.plans_before},
                                         {"the plans after", c.plans_after}}) {
      if (score.shapes == 0) continue;
      table.rows.push_back({kind, chooser, absl::StrCat(score.shapes),
                            FormatPercent(score.regret.mean()), FormatPercent(score.regret.worst()),
                            against});
    }
  }
  return table;
}

Table HeldOutTable(const Fit& fit) {
  std::vector<const Trial*> trials;
  for (const Trial& trial : fit.trials) {
    if (trial.held_out && trial.Judges()) trials.push_back(&trial);
  }
  std::stable_sort(trials.begin(), trials.end(), [&](const Trial* a, const Trial* b) {
    return a->Regret(fit.after) > b->Regret(fit.after);
  });
  Table table = {{"held out", "shape", "before", "after", "chosen", "fastest", "us"}};
  for (const Trial* trial : trials) {
    table.rows.push_back({DescribeOperation(trial->key), DescribeShape(trial->key.shape()),
                          FormatPercent(trial->Regret(fit.before)),
                          FormatPercent(trial->Regret(fit.after)),
                          trial->Chosen(fit.after).candidate, trial->Fastest().candidate,
                          absl::StrFormat("%.2f", trial->Fastest().microseconds)});
  }
  return table;
}

Table FailureTable(const Record& record) {
  Table table = {{"failed", "shape", "candidate", "cause"}};
  for (const v1::Measurement& measurement : record.measurements) {
    const std::string& failure = measurement.failure();
    if (failure.empty()) continue;
    table.rows.push_back({DescribeOperation(measurement.key()),
                          DescribeShape(measurement.key().shape()), measurement.candidate(),
                          failure.substr(0, failure.find('\n'))});
  }
  return table;
}

void PrintSummary(const Record& record, const std::vector<Fit>& fits) {
  constexpr size_t kExamples = 8;
  PrintFields(RecordFields(record));
  PrintFirstRows(FailureTable(record), kExamples);
  for (const Fit& fit : fits) {
    std::cout << '\n';
    PrintFields(FitFields(fit));
    PrintFirstRows(CoefficientTable(fit), SIZE_MAX);
    PrintFirstRows(RegretTable(fit), SIZE_MAX);
    PrintFirstRows(HeldOutTable(fit), kExamples);
  }
}

Json SummaryJson(const Record& record, const std::vector<Fit>& fits) {
  std::vector<Json> models;
  models.reserve(fits.size());
  for (const Fit& fit : fits) {
    models.push_back(Json::object({{"name", fit.model.name()},
                                   {"feature_names", fit.model.feature_names()},
                                   {"coefficients_before", fit.before},
                                   {"coefficients", fit.after},
                                   {"rank", fit.rank},
                                   {"condition_number", fit.condition_number},
                                   {"median_error", fit.median_error},
                                   {"median_spread", fit.median_spread},
                                   {"p95_spread", fit.high_spread},
                                   {"training", ComparisonJson(fit.training)},
                                   {"held_out", ComparisonJson(fit.held_out)},
                                   {"objection", fit.Objection()}}));
  }
  return Json::object({{"gpu_model", record.header.gpu_model()},
                       {"measurements", record.measurements.size()},
                       {"failures", FailureTable(record).rows.size()},
                       {"cost_models", models}});
}

}  // namespace kiln::tools::calibrate
