#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/calibrate/record.h"
#include "client/tools/calibrate/trial.h"
#include "kiln/v1/calibration.pb.h"

namespace kiln::tools::calibrate {

inline constexpr double kMaxConditionNumber = 1e4;

// A score is the regret of one way of choosing, over the shapes where its choice was measured.
struct Score {
  int shapes = 0;
  v1::Regret regret;

  void Add(double shape_regret);
};

// This says how well two sets of coefficients choose, over the complete trials of one kind.
struct Comparison {
  int exhaustive_shapes = 0;  // These were compared with every valid candidate.
  Score before;
  Score after;
  // These score what the daemon's plans run, which is not always a model's first choice.
  Score plans_before;
  Score plans_after;  // PreviewPlans fills this in.
};

struct Fit {
  v1::CostModel model;  // This is the model before the fit.
  std::vector<double> before;
  std::vector<double> after;
  // A feature that is 0 in all of the training keeps its coefficient, and counts in no rank.
  std::vector<bool> observed;
  std::vector<Trial> trials;

  int training_measurements = 0;
  int rank = 0;
  double condition_number = 0;
  // A spread is the range of one measurement's samples over their median.
  double median_spread = 0;
  double high_spread = 0;  // This is the 95th percentile.
  // This is the median of |predicted / measured - 1| over the training, after the fit.
  double median_error = 0;
  Comparison training;
  Comparison held_out;

  // Says why the coefficients must not be applied, or nothing if they may.
  std::string Objection() const;
  v1::Profile ToProfile(const v1::RecordHeader& header) const;
};

// Fits each cost model that the record has training times of. Held-out shapes only judge.
absl::StatusOr<std::vector<Fit>> FitRecord(const Record& record);

}  // namespace kiln::tools::calibrate
