#include "client/lib/plan_table.h"

namespace kiln::client {

size_t PlanTable::BucketOf(const PlanKey& key) {
  // Fibonacci hashing keeps the high bits, since the low bits of N and K are mostly zero.
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  uint64_t hash = 0;
  for (const int64_t number : {key.problem.n, key.problem.k, int64_t{key.sm_count}}) {
    hash = (hash ^ static_cast<uint64_t>(number)) * kGoldenRatio;
  }
  return hash >> (64 - kBucketBits);
}

LoadedPlan* PlanTable::FindMutable(const PlanKey& key) const {
  const Entry* found =
      buckets_[BucketOf(key)].Find([&](const Entry& entry) { return entry.key == key; });
  return found != nullptr ? found->plan : nullptr;
}

LoadedPlan& PlanTable::Link(const PlanKey& key, LoadedPlan& plan) {
  const auto matches = [&](const Entry& entry) { return entry.key == key; };
  return *buckets_[BucketOf(key)].FindOrAdd(matches, key, &plan).plan;
}

LoadedPlan& PlanTable::FindOrAdd(const PlanKey& normalised, const PlanKey& as_spelled) {
  LoadedPlan* plan = FindMutable(normalised);
  if (plan == nullptr) plan = &Link(normalised, plans_.emplace_back());
  return Link(as_spelled, *plan);
}

}  // namespace kiln::client
