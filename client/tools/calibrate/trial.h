#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/calibrate/record.h"

namespace kiln::tools::calibrate {

// A candidate that ran and gave the right result.
struct Timing {
  std::string candidate;
  std::vector<double> features;
  double microseconds = 0;  // The median sample.
  // The samples' range over their median; negative with a single sample.
  double spread = 0;
  bool in_plan = false;

  double Predict(const std::vector<double>& coefficients) const;
};

// The candidates of one shape, side by side.
struct Trial {
  v1::RequestKey key;
  bool held_out = false;
  // False if the measuring stopped before the last candidate.
  bool complete = false;
  // Every valid candidate was tried.
  bool exhaustive = false;
  // Never empty. In the planner's order, which decides between equal predictions.
  std::vector<Timing> timings;

  const Timing& Fastest() const;
  const Timing& Chosen(const std::vector<double>& coefficients) const;
  // Whether the trial can tell a good choice from a bad one.
  bool Judges() const { return complete && timings.size() > 1; }
  // 0.02 if `timing` is 2% slower than the fastest.
  double Regret(const Timing& timing) const;
  double Regret(const std::vector<double>& coefficients) const {
    return Regret(Chosen(coefficients));
  }
};

// The trials of one cost model, ordered by problem and M.
absl::StatusOr<std::vector<Trial>> CollectTrials(const Record& record, const v1::CostModel& model);

}  // namespace kiln::tools::calibrate
