#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/calibrate/record.h"

namespace kiln::tools::calibrate {

// A timing is of a candidate that ran and gave the right result.
struct Timing {
  std::string candidate;
  std::vector<double> features;
  double microseconds = 0;  // This is the median sample.
  // This is the samples' range over their median, or negative with a single sample.
  double spread = 0;
  bool in_plan = false;

  double Predict(const std::vector<double>& coefficients) const;
};

// A trial sets the candidates of one shape side by side.
struct Trial {
  v1::RequestKey key;
  bool held_out = false;
  // This is false if the measuring stopped before the last candidate.
  bool complete = false;
  // Every valid candidate was tried.
  bool exhaustive = false;
  // There is at least one. They are in the planner's order, which decides between equal
  // predictions.
  std::vector<Timing> timings;

  const Timing& Fastest() const;
  const Timing& Chosen(const std::vector<double>& coefficients) const;
  // Returns whether the trial can tell a good choice from a bad one.
  bool Judges() const { return complete && timings.size() > 1; }
  // Returns 0.02 if `timing` is 2% slower than the fastest.
  double Regret(const Timing& timing) const;
  double Regret(const std::vector<double>& coefficients) const {
    return Regret(Chosen(coefficients));
  }
};

// Returns the trials of one cost model, ordered by problem and M.
absl::StatusOr<std::vector<Trial>> CollectTrials(const Record& record, const v1::CostModel& model);

}  // namespace kiln::tools::calibrate
