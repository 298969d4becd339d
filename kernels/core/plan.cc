#include "kernels/core/plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace kiln::kernels {
namespace {

// A plan reuses a cubin that is predicted within this of the best, rather than compile another.
constexpr double kTolerance = 1.01;
constexpr double kUseless = std::numeric_limits<double>::infinity();

using Candidates = std::vector<std::unique_ptr<Candidate>>;

// Returns what `force_tile` leaves: the candidate of that name, or else those that it begins.
absl::StatusOr<Candidates> AllowedCandidates(const Problem& problem) {
  const std::string& forced = problem.request.key.force_tile();
  Candidates all = problem.Candidates();
  if (forced.empty()) return all;

  // All names would not fit a gRPC status, so an error lists those of one tile, or only the tiles.
  const auto tile_of = [](const std::string& name) { return name.substr(0, name.find('-')); };
  std::vector<std::string> tiles, of_its_tile;
  bool is_a_name = false;
  for (const auto& candidate : all) {
    const std::string name = candidate->Name();
    is_a_name |= name == forced;
    if (tile_of(name) == tile_of(forced)) of_its_tile.push_back(name);
    if (tiles.empty() || tiles.back() != tile_of(name)) tiles.push_back(tile_of(name));
  }
  std::erase_if(all, [&](const auto& candidate) {
    return is_a_name ? candidate->Name() != forced
                     : !absl::StartsWith(candidate->Name(), forced + "-");
  });
  if (!all.empty()) return all;
  return absl::InvalidArgumentError(absl::StrCat(
      "force_tile ", Quote(forced), " matches no candidate of ", problem.Describe(),
      ": use one of ", absl::StrJoin(of_its_tile.empty() ? tiles : of_its_tile, ", ")));
}

double Predict(const std::vector<double>& features, const v1::CostModel& model) {
  if (features.empty()) return kUseless;
  return std::inner_product(features.begin(), features.end(), model.coefficients().begin(), 0.0);
}

// Returns the width of the bucket that follows `m`. The fewer the rows of tiles, the more it
// matters when another begins and how full the last one is.
int64_t BucketWidth(int64_t m) {
  if (m < 64) return std::min<int64_t>(m, 8);
  if (m < 128) return 16;
  if (m < 256) return 32;
  if (m < 1024) return 64;
  return m < 16384 ? 128 : m;
}

// Returns the last M of each bucket, which is where it is priced.
std::vector<int64_t> BucketEnds(int64_t first) {
  std::vector<int64_t> ends;
  for (int64_t m = first; m <= int64_t{1} << 20; m += BucketWidth(m)) ends.push_back(m);
  return ends;
}

// A table is indexed by bucket, and then by candidate.
using CostTable = std::vector<std::vector<double>>;

std::vector<int> CubinOfEach(const Candidates& candidates) {
  std::map<std::string, int> numbers;
  std::vector<int> cubins;
  for (const auto& candidate : candidates) {
    cubins.push_back(numbers.try_emplace(candidate->CubinName(), numbers.size()).first->second);
  }
  return cubins;
}

// Picks few cubins that between them come near the best in every bucket: greedy set cover.
std::vector<bool> ChooseCubins(const CostTable& costs, const std::vector<int>& cubin_of) {
  std::vector<std::vector<int>> good(costs.size());
  for (size_t bucket = 0; bucket < costs.size(); ++bucket) {
    const double best = *std::min_element(costs[bucket].begin(), costs[bucket].end());
    for (size_t i = 0; i < cubin_of.size(); ++i) {
      if (costs[bucket][i] <= best * kTolerance) good[bucket].push_back(static_cast<int>(i));
    }
    std::stable_sort(good[bucket].begin(), good[bucket].end(),
                     [&](int x, int y) { return costs[bucket][x] < costs[bucket][y]; });
  }
  std::vector<bool> chosen(cubin_of.size());
  while (!good.empty()) {
    // Between cubins that serve equally many buckets, the one that is more often the best wins.
    std::vector<double> served(cubin_of.size());
    for (const std::vector<int>& near_best : good) {
      for (const int i : near_best) served[cubin_of[i]] += i == near_best.front() ? 1.001 : 1;
    }
    const auto cubin = std::max_element(served.begin(), served.end()) - served.begin();
    chosen[cubin] = true;
    std::erase_if(good, [&](const std::vector<int>& near_best) {
      return std::any_of(near_best.begin(), near_best.end(),
                         [&](int i) { return cubin_of[i] == cubin; });
    });
  }
  return chosen;
}

// Returns the cheapest candidate of a chosen cubin, for each bucket.
std::vector<int> ChooseCandidates(const CostTable& costs, const std::vector<int>& cubin_of) {
  const std::vector<bool> chosen = ChooseCubins(costs, cubin_of);
  std::vector<int> choices;
  for (const std::vector<double>& bucket : costs) {
    int best = -1;
    for (int i = 0; i < std::ssize(bucket); ++i) {
      if (chosen[cubin_of[i]] && (best < 0 || bucket[i] < bucket[best])) best = i;
    }
    choices.push_back(best);
  }
  return choices;
}

}  // namespace

const Plan::Segment& Plan::SegmentFor(int64_t m) const {
  return *std::partition_point(segments.begin(), segments.end(),
                               [m](const Segment& segment) { return segment.last_m < m; });
}

absl::StatusOr<Plan> MakePlan(const Problem& problem, const v1::CostModel& model) {
  KILN_ASSIGN_OR_RETURN(const Candidates candidates, AllowedCandidates(problem));
  const std::vector<int64_t> ends = BucketEnds(problem.NarrowestRange());
  CostTable costs(ends.size());
  for (size_t bucket = 0; bucket < ends.size(); ++bucket) {
    for (const auto& candidate : candidates) {
      costs[bucket].push_back(Predict(candidate->Cost(ends[bucket]), model));
    }
  }
  const std::vector<int> cubin_of = CubinOfEach(candidates);
  const std::vector<int> choices = ChooseCandidates(costs, cubin_of);

  Plan plan;
  std::map<int, int> variant_of, source_of;
  for (size_t bucket = 0; bucket < ends.size(); ++bucket) {
    const int choice = choices[bucket];
    const auto [variant, new_variant] = variant_of.try_emplace(choice, variant_of.size());
    if (new_variant) {
      RecipeBuilder builder;
      candidates[choice]->WriteRecipe(builder);
      v1::Variant& added = plan.variants.emplace_back();
      added.set_name(candidates[choice]->Name());
      *added.mutable_recipe() = std::move(builder).Finish();
    }
    const auto [source, new_source] = source_of.try_emplace(cubin_of[choice], source_of.size());
    if (new_source) plan.sources.push_back(candidates[choice]->Source());
    if (bucket == 0 || choice != choices[bucket - 1]) {
      const int64_t first_m = bucket == 0 ? 0 : ends[bucket - 1] + 1;
      plan.segments.push_back({first_m, 0, variant->second, source->second});
    }
    plan.segments.back().last_m = ends[bucket];
  }
  plan.segments.back().last_m = kMaxM;
  return plan;
}

std::vector<v1::ExplainResponse::Candidate> RankCandidates(const Problem& problem, int64_t m,
                                                           const v1::CostModel& model) {
  std::vector<v1::ExplainResponse::Candidate> ranked;
  for (const auto& candidate : problem.Candidates()) {
    const std::vector<double> features = candidate->Cost(m);
    if (features.empty()) continue;
    v1::ExplainResponse::Candidate& entry = ranked.emplace_back();
    entry.set_name(candidate->Name());
    entry.set_predicted_microseconds(Predict(features, model));
    entry.mutable_features()->Assign(features.begin(), features.end());
  }
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& x, const auto& y) {
    return x.predicted_microseconds() < y.predicted_microseconds();
  });
  return ranked;
}

}  // namespace kiln::kernels
