#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/calibrate/fit.h"
#include "client/tools/calibrate/record.h"
#include "client/tools/support/daemon.h"

namespace kiln::tools::calibrate {

// A subject is one problem, at the values of M to measure.
struct Subject {
  v1::RequestKey key;  // It is normalised, and its own M is ignored.
  std::vector<int64_t> rows;
  bool held_out = false;
};

// Joins `subject` to one of the same problem and role, if there is one.
void AddSubject(Subject subject, std::vector<Subject>& subjects);

// These say how many candidates of a shape to measure, where 0 is all. Seven in eight are those
// predicted to be fastest, and the rest are drawn at random, to show what the model overlooks.
struct CandidateLimits {
  int32_t training = 0;
  int32_t held_out = 0;
};

// A batch holds the measurements still to be taken of one problem, as yet without times, in a
// random order that keeps those of one shape together.
using Batch = std::vector<v1::Measurement>;

struct Schedule {
  // These are in a random order in which training and held-out problems take turns, so that a run
  // which is cut short has both.
  std::vector<Batch> batches;
  std::vector<v1::CostModel> cost_models;
  std::string compiler_build;
};

// Leaves out what `done` has.
absl::StatusOr<Schedule> MakeSchedule(Daemon& daemon, const std::vector<Subject>& subjects,
                                      const Record& done, CandidateLimits limits, uint64_t seed);

// Replaces the record's cost models and features by the daemon's, and drops the measurements of
// candidates that are no longer valid.
absl::Status RefreshFeatures(Daemon& daemon, Record& record);

// Scores the plans that the daemon would make with the fit's new coefficients.
absl::Status PreviewPlans(Daemon& daemon, Fit& fit);

}  // namespace kiln::tools::calibrate
