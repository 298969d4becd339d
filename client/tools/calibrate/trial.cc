#include "client/tools/calibrate/trial.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/statistics.h"

namespace kiln::tools::calibrate {
namespace {

Timing ToTiming(const v1::Measurement& measurement) {
  const std::vector<double> samples(measurement.microseconds().begin(),
                                    measurement.microseconds().end());
  const auto [least, most] = std::minmax_element(samples.begin(), samples.end());
  const double median = Median(samples);
  return {.candidate = measurement.candidate(),
          .features = {measurement.features().begin(), measurement.features().end()},
          .microseconds = median,
          .spread = samples.size() > 1 ? (*most - *least) / median : -1,
          .in_plan = measurement.in_plan()};
}

}  // namespace

double Timing::Predict(const std::vector<double>& coefficients) const {
  return std::inner_product(features.begin(), features.end(), coefficients.begin(), 0.0);
}

const Timing& Trial::Fastest() const {
  return *std::min_element(timings.begin(), timings.end(), [](const Timing& a, const Timing& b) {
    return a.microseconds < b.microseconds;
  });
}

const Timing& Trial::Chosen(const std::vector<double>& coefficients) const {
  return *std::min_element(timings.begin(), timings.end(), [&](const Timing& a, const Timing& b) {
    return a.Predict(coefficients) < b.Predict(coefficients);
  });
}

double Trial::Regret(const Timing& timing) const {
  return timing.microseconds / Fastest().microseconds - 1;
}

absl::StatusOr<std::vector<Trial>> CollectTrials(const Record& record, const v1::CostModel& model) {
  using Order = std::tuple<std::string, int64_t, int64_t, int64_t, std::string>;
  std::map<Order, std::vector<const v1::Measurement*>> shapes;
  for (const v1::Measurement& measurement : record.measurements) {
    if (measurement.cost_model() != model.name()) continue;
    if (model.feature_names().empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the record has no features of ", model.name(), ": add --refresh-features"));
    }
    if (measurement.features_size() != model.feature_names_size()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the runs of this record give ", model.name(),
                       " different features: add --refresh-features"));
    }
    const v1::RequestKey& key = measurement.key();
    shapes[{key.op(), key.shape().n(), key.shape().k(), key.shape().m(), key.SerializeAsString()}]
        .push_back(&measurement);
  }

  std::vector<Trial> trials;
  for (auto& [order, measurements] : shapes) {
    const v1::Measurement& latest = *measurements.back();
    Trial trial = {.key = latest.key(), .held_out = latest.held_out()};
    trial.complete = std::ssize(measurements) >= latest.planned_candidates();
    trial.exhaustive = std::ssize(measurements) >= latest.valid_candidates();
    std::stable_sort(measurements.begin(), measurements.end(),
                     [](const auto* a, const auto* b) { return a->position() < b->position(); });
    for (const v1::Measurement* measurement : measurements) {
      if (measurement->failure().empty()) trial.timings.push_back(ToTiming(*measurement));
    }
    if (!trial.timings.empty()) trials.push_back(std::move(trial));
  }
  return trials;
}

}  // namespace kiln::tools::calibrate
