#include "client/tools/calibrate/fit.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/statistics.h"
#include "base/status_macros.h"
#include "client/tools/calibrate/nnls.h"

namespace kiln::tools::calibrate {
namespace {

// Every equation says predicted / measured = 1, so errors are relative, and every shape has the
// same total weight. Within that, the weighting is one of these.
struct Weighting {
  // A candidate weighs (fastest / its own time) to this power: slow ones need only look slow.
  double focus;
  // This weighs an error that all candidates of a shape share, which changes no choice.
  double level;
};

// The plainest comes first. Another is taken only if it chooses better on the training shapes.
constexpr std::array kFocuses = {2.0, 1.0, 4.0, 8.0, 16.0};
constexpr std::array kLevels = {1.0, 0.3, 0.1, 0.03};

void AddEquations(const Trial& trial, const std::vector<size_t>& columns, Weighting weighting,
                  std::vector<Equation>& equations) {
  const double fastest = trial.Fastest().microseconds;
  const auto weight = [&](const Timing& t) {
    return std::pow(fastest / t.microseconds, weighting.focus);
  };
  double total = 0;
  for (const Timing& timing : trial.timings) total += weight(timing);

  std::vector<double> mean(columns.size());
  for (const Timing& timing : trial.timings) {
    for (size_t i = 0; i < columns.size(); ++i) {
      mean[i] += weight(timing) / total * timing.features[columns[i]] / timing.microseconds;
    }
  }
  // Taking part of the mean equation from each one scales the shared error and leaves the rest.
  const double removed = 1 - std::sqrt(weighting.level);
  for (const Timing& timing : trial.timings) {
    const double scale = std::sqrt(weight(timing) / total);
    Equation& equation = equations.emplace_back(Equation{.target = scale * (1 - removed)});
    for (size_t i = 0; i < columns.size(); ++i) {
      equation.terms.push_back(
          scale * (timing.features[columns[i]] / timing.microseconds - removed * mean[i]));
    }
  }
}

// Returns each training measurement's predicted time over its measured one.
std::vector<double> TrainingRatios(const Fit& fit, const std::vector<double>& coefficients) {
  std::vector<double> ratios;
  for (const Trial& trial : fit.trials) {
    if (trial.held_out) continue;
    for (const Timing& timing : trial.timings) {
      ratios.push_back(timing.Predict(coefficients) / timing.microseconds);
    }
  }
  return ratios;
}

// The solution's coefficients are those of all features.
Solution SolveWeighted(const Fit& fit, const std::vector<size_t>& columns, Weighting weighting) {
  std::vector<Equation> equations;
  for (const Trial& trial : fit.trials) {
    if (!trial.held_out) AddEquations(trial, columns, weighting, equations);
  }
  Solution solution = SolveNonNegative(equations);
  std::vector<double> all = fit.before;
  for (size_t i = 0; i < columns.size(); ++i) all[columns[i]] = solution.coefficients[i];
  // Discounting the shared error lets all predictions shrink alike, so restore their scale.
  if (const double ratio = Median(TrainingRatios(fit, all)); weighting.level < 1 && ratio > 0) {
    for (const size_t column : columns) all[column] /= ratio;
  }
  solution.coefficients = std::move(all);
  return solution;
}

Comparison Compare(const Fit& fit, const std::vector<double>& after, bool held_out) {
  Comparison comparison;
  for (const Trial& trial : fit.trials) {
    if (trial.held_out != held_out || !trial.Judges()) continue;
    if (trial.exhaustive) ++comparison.exhaustive_shapes;
    comparison.before.Add(trial.Regret(fit.before));
    comparison.after.Add(trial.Regret(after));
    for (const Timing& timing : trial.timings) {
      if (timing.in_plan) comparison.plans_before.Add(trial.Regret(timing));
    }
  }
  return comparison;
}

// The root mean square counts bad choices heavily, but unlike the worst is not ruled by one.
double TrainingRegret(const Fit& fit, const std::vector<double>& coefficients) {
  Score squares;
  for (const Trial& trial : fit.trials) {
    if (!trial.held_out && trial.Judges()) squares.Add(std::pow(trial.Regret(coefficients), 2));
  }
  return std::sqrt(squares.regret.mean());
}

void FitCoefficients(const std::vector<size_t>& columns, Fit& fit) {
  // A gain smaller than this is as likely to be noise in the times.
  constexpr double kWorthwhileGain = 3e-4;
  double least_regret = HUGE_VAL;
  for (const double level : kLevels) {
    for (const double focus : kFocuses) {
      const Solution solution = SolveWeighted(fit, columns, {focus, level});
      const double regret = TrainingRegret(fit, solution.coefficients);
      // The plainest weighting says best whether the shapes tell the features apart.
      if (level == kLevels[0] && focus == kFocuses[0]) {
        fit.rank = solution.rank;
        fit.condition_number = solution.condition_number;
      } else if (!(regret < least_regret - kWorthwhileGain)) {
        continue;
      }
      least_regret = regret;
      fit.after = solution.coefficients;
    }
  }
}

void Assess(Fit& fit) {
  fit.training = Compare(fit, fit.after, /*held_out=*/false);
  fit.held_out = Compare(fit, fit.after, /*held_out=*/true);

  std::vector<double> errors = TrainingRatios(fit, fit.after);
  for (double& error : errors) error = std::abs(error - 1);
  fit.training_measurements = static_cast<int>(errors.size());
  fit.median_error = Median(errors);

  std::vector<double> spreads;
  for (const Trial& trial : fit.trials) {
    for (const Timing& timing : trial.timings) {
      if (timing.spread >= 0) spreads.push_back(timing.spread);
    }
  }
  std::sort(spreads.begin(), spreads.end());
  fit.median_spread = Median(spreads);
  if (!spreads.empty()) fit.high_spread = spreads[spreads.size() * 95 / 100];
}

// Sets `fit.observed`, and returns the positions of the observed features.
std::vector<size_t> ObserveFeatures(Fit& fit) {
  std::vector<size_t> columns;
  for (size_t i = 0; i < fit.before.size(); ++i) {
    const auto has_feature = [&](const Trial& trial) {
      return !trial.held_out && std::any_of(trial.timings.begin(), trial.timings.end(),
                                            [&](const Timing& t) { return t.features[i] != 0; });
    };
    fit.observed.push_back(std::any_of(fit.trials.begin(), fit.trials.end(), has_feature));
    if (fit.observed.back()) columns.push_back(i);
  }
  return columns;
}

// Returns nothing unless `after` is worse.
std::string Worsening(const char* chooser, const Score& before, const Score& after) {
  const v1::Regret& from = before.regret;
  const v1::Regret& to = after.regret;
  if (before.shapes != after.shapes || (to.mean() <= from.mean() && to.worst() <= from.worst()))
    return "";
  return absl::StrFormat(
      "the %s held-out regret got worse: mean %.2f%% to %.2f%%, worst %.2f%% to %.2f%%", chooser,
      100 * from.mean(), 100 * to.mean(), 100 * from.worst(), 100 * to.worst());
}

}  // namespace

void Score::Add(double shape_regret) {
  ++shapes;
  regret.set_mean(regret.mean() + (shape_regret - regret.mean()) / shapes);
  regret.set_worst(std::max(regret.worst(), shape_regret));
}

std::string Fit::Objection() const {
  const auto features = std::count(observed.begin(), observed.end(), true);
  if (rank < features) {
    return absl::StrFormat(
        "the fit is rank-deficient (rank %d of %d): measure more varied training shapes", rank,
        features);
  }
  if (!(condition_number <= kMaxConditionNumber)) {
    return absl::StrFormat(
        "the fit is ill-conditioned (%.3g, over %.3g): measure more varied training shapes",
        condition_number, kMaxConditionNumber);
  }
  if (held_out.before.shapes == 0)
    return "no held-out shape was measured in full, so nothing judges the fit";
  const std::string worse = Worsening("model's", held_out.before, held_out.after);
  return worse.empty() ? Worsening("plans'", held_out.plans_before, held_out.plans_after) : worse;
}

v1::Profile Fit::ToProfile(const v1::RecordHeader& header) const {
  v1::Profile profile;
  *profile.mutable_model() = model;
  profile.mutable_model()->set_gpu_model(header.gpu_model());
  profile.mutable_model()->mutable_coefficients()->Assign(after.begin(), after.end());
  profile.set_fitted_unix_seconds(absl::ToUnixSeconds(absl::Now()));
  profile.set_training_measurements(training_measurements);
  *profile.mutable_regret_before() = held_out.before.regret;
  *profile.mutable_regret_after() = held_out.after.regret;
  return profile;
}

absl::StatusOr<std::vector<Fit>> FitRecord(const Record& record) {
  std::vector<Fit> fits;
  for (const v1::CostModel& model : record.header.cost_models()) {
    Fit fit = {.model = model,
               .before = {model.coefficients().begin(), model.coefficients().end()}};
    KILN_ASSIGN_OR_RETURN(fit.trials, CollectTrials(record, model));
    const std::vector<size_t> columns = ObserveFeatures(fit);
    if (columns.empty()) continue;
    FitCoefficients(columns, fit);
    Assess(fit);
    fits.push_back(std::move(fit));
  }
  if (fits.empty())
    return absl::FailedPreconditionError("the record has no time of a training shape");
  return fits;
}

}  // namespace kiln::tools::calibrate
