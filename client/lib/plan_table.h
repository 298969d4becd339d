#pragma once

#include <array>
#include <cstdint>
#include <list>

#include "client/lib/grow_only_list.h"
#include "client/lib/plan.h"
#include "client/lib/plan_key.h"

namespace kiln::client {

// Holds the plans of one context. Find takes no lock and allocates nothing; one thread adds at a
// time.
class PlanTable {
 public:
  // Returns null if there is none.
  const LoadedPlan* Find(const PlanKey& key) const { return FindMutable(key); }

  // Returns the plan of `normalised`, made if need be, which `as_spelled` then finds too. Only the
  // daemon knows that "FP8", "e4m3" and no dtype at all mean the same.
  LoadedPlan& FindOrAdd(const PlanKey& normalised, const PlanKey& as_spelled);

 private:
  static constexpr int kBucketBits = 8;

  struct Entry {
    Entry(const PlanKey& given, LoadedPlan* plan)
        : problem(given.problem), key{problem.get(), given.sm_count, given.flags}, plan(plan) {}

    OwnedProblem problem;
    PlanKey key;
    LoadedPlan* plan;
  };

  static size_t BucketOf(const PlanKey& key);
  LoadedPlan* FindMutable(const PlanKey& key) const;
  LoadedPlan& Link(const PlanKey& key, LoadedPlan& plan);

  std::list<LoadedPlan> plans_;
  std::array<GrowOnlyList<Entry>, size_t{1} << kBucketBits> buckets_;
};

}  // namespace kiln::client
