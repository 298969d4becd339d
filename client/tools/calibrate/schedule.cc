#include "client/tools/calibrate/schedule.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/tools/support/parallel.h"

namespace kiln::tools::calibrate {
namespace {

// The map's keys are serialised request keys.
using Explanations = std::map<std::string, v1::ExplainResponse>;

absl::StatusOr<Explanations> ExplainAll(Daemon& daemon, const std::set<std::string>& keys,
                                        const std::vector<double>& coefficients = {}) {
  Explanations explanations;
  std::vector<Explanations::iterator> entries;
  entries.reserve(keys.size());
  for (const std::string& key : keys) entries.push_back(explanations.try_emplace(key).first);
  for (const absl::Status& status : CallForEach(entries.size(), [&](size_t i) {
         v1::ExplainRequest request;
         request.mutable_key()->ParseFromString(entries[i]->first);
         request.mutable_trial_coefficients()->Assign(coefficients.begin(), coefficients.end());
         KILN_ASSIGN_OR_RETURN(entries[i]->second, daemon.Call<v1::ExplainResponse>(request));
         return absl::OkStatus();
       })) {
    KILN_RETURN_IF_ERROR(status);
  }
  return explanations;
}

void DescribeCandidate(const v1::ExplainResponse& explanation, int position,
                       v1::Measurement& measurement) {
  measurement.set_candidate(explanation.candidates(position).name());
  measurement.set_position(position);
  measurement.set_in_plan(measurement.candidate() == explanation.variant().name());
  measurement.set_valid_candidates(explanation.candidates_size());
  measurement.set_cost_model(explanation.cost_model().name());
  *measurement.mutable_features() = explanation.candidates(position).features();
}

v1::RequestKey SubjectKey(const Subject& subject, int64_t m) {
  v1::RequestKey key = subject.key;
  key.mutable_shape()->set_m(m);
  return key;
}

// Returns the positions of the candidates to measure. The draw depends on names and the seed alone,
// so that the shapes of one problem share their cubins and a resumed run draws the same.
std::vector<int> ChooseCandidates(const v1::ExplainResponse& explanation, int limit,
                                  uint64_t seed) {
  std::vector<int> positions(explanation.candidates_size());
  std::iota(positions.begin(), positions.end(), 0);
  if (limit == 0 || limit >= std::ssize(positions)) return positions;
  const auto lot = [&](int position) {
    const std::string& name = explanation.candidates(position).name();
    if (name == explanation.variant().name()) return size_t{0};
    return std::hash<std::string>()(absl::StrCat(name, explanation.key().shape().n(), seed));
  };
  std::partial_sort(positions.begin() + limit - limit / 8, positions.begin() + limit,
                    positions.end(), [&](int a, int b) { return lot(a) < lot(b); });
  positions.resize(limit);
  return positions;
}

// Adds the ids of the new measurements to `known`, and leaves out those already there.
Batch MakeBatch(Subject subject, const Explanations& explanations, int limit, uint64_t seed,
                std::set<std::string>& known) {
  std::mt19937_64 random(seed + known.size());
  Batch batch;
  std::shuffle(subject.rows.begin(), subject.rows.end(), random);
  for (const int64_t m : subject.rows) {
    v1::Measurement measurement;
    *measurement.mutable_key() = SubjectKey(subject, m);
    const v1::ExplainResponse& explanation = explanations.at(measurement.key().SerializeAsString());
    const std::vector<int> positions = ChooseCandidates(explanation, limit, seed);
    measurement.set_held_out(subject.held_out);
    measurement.set_planned_candidates(static_cast<int>(positions.size()));
    const ptrdiff_t start = std::ssize(batch);
    for (const int position : positions) {
      DescribeCandidate(explanation, position, measurement);
      if (known.insert(MeasurementId(measurement)).second) batch.push_back(measurement);
    }
    std::shuffle(batch.begin() + start, batch.end(), random);
  }
  return batch;
}

}  // namespace

void AddSubject(Subject subject, std::vector<Subject>& subjects) {
  for (Subject& other : subjects) {
    if (other.held_out == subject.held_out &&
        other.key.SerializeAsString() == subject.key.SerializeAsString()) {
      other.rows.insert(other.rows.end(), subject.rows.begin(), subject.rows.end());
      return;
    }
  }
  subjects.push_back(std::move(subject));
}

absl::StatusOr<Schedule> MakeSchedule(Daemon& daemon, const std::vector<Subject>& subjects,
                                      const Record& done, CandidateLimits limits, uint64_t seed) {
  std::set<std::string> keys;
  for (const Subject& subject : subjects) {
    for (const int64_t m : subject.rows) keys.insert(SubjectKey(subject, m).SerializeAsString());
  }
  KILN_ASSIGN_OR_RETURN(const Explanations explanations, ExplainAll(daemon, keys));

  Schedule schedule;
  std::set<std::string> model_names;
  for (const auto& [key, explanation] : explanations) {
    schedule.compiler_build = explanation.compiler_build();
    if (model_names.insert(explanation.cost_model().name()).second) {
      schedule.cost_models.push_back(explanation.cost_model());
    }
  }

  std::set<std::string> known;
  for (const v1::Measurement& measurement : done.measurements)
    known.insert(MeasurementId(measurement));
  std::mt19937_64 random(seed);
  std::array<std::vector<Batch>, 2> kinds;
  for (const Subject& subject : subjects) {
    Batch batch = MakeBatch(subject, explanations,
                            subject.held_out ? limits.held_out : limits.training, seed, known);
    if (!batch.empty()) kinds[subject.held_out ? 1 : 0].push_back(std::move(batch));
  }
  for (std::vector<Batch>& kind : kinds) std::shuffle(kind.begin(), kind.end(), random);
  for (size_t turn = 0; turn < std::max(kinds[0].size(), kinds[1].size()); ++turn) {
    for (std::vector<Batch>& kind : kinds) {
      if (turn < kind.size()) schedule.batches.push_back(std::move(kind[turn]));
    }
  }
  return schedule;
}

absl::Status RefreshFeatures(Daemon& daemon, Record& record) {
  std::set<std::string> keys;
  for (const v1::Measurement& measurement : record.measurements) {
    keys.insert(measurement.key().SerializeAsString());
  }
  KILN_ASSIGN_OR_RETURN(const Explanations explanations, ExplainAll(daemon, keys));
  for (const auto& [key, explanation] : explanations) record.SetCostModel(explanation.cost_model());

  std::vector<v1::Measurement> kept;
  std::map<std::string, int> dropped;
  for (v1::Measurement& measurement : record.measurements) {
    const std::string key = measurement.key().SerializeAsString();
    const auto& candidates = explanations.at(key).candidates();
    const auto found = std::find_if(
        candidates.begin(), candidates.end(),
        [&](const auto& candidate) { return candidate.name() == measurement.candidate(); });
    if (found == candidates.end()) {
      ++dropped[key];
      continue;
    }
    DescribeCandidate(explanations.at(key), static_cast<int>(found - candidates.begin()),
                      measurement);
    kept.push_back(std::move(measurement));
  }
  for (v1::Measurement& measurement : kept) {
    measurement.set_planned_candidates(measurement.planned_candidates() -
                                       dropped[measurement.key().SerializeAsString()]);
  }
  record.measurements = std::move(kept);
  return absl::OkStatus();
}

absl::Status PreviewPlans(Daemon& daemon, Fit& fit) {
  std::set<std::string> keys;
  for (const Trial& trial : fit.trials) keys.insert(trial.key.SerializeAsString());
  KILN_ASSIGN_OR_RETURN(const Explanations explanations, ExplainAll(daemon, keys, fit.after));
  for (const Trial& trial : fit.trials) {
    if (!trial.Judges()) continue;
    const std::string& planned = explanations.at(trial.key.SerializeAsString()).variant().name();
    Score& score = (trial.held_out ? fit.held_out : fit.training).plans_after;
    for (const Timing& timing : trial.timings) {
      if (timing.candidate == planned) score.Add(trial.Regret(timing));
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln::tools::calibrate
