#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <string>
#include <tuple>

#include "client/lib/grow_only_list.h"
#include "client/lib/plan.h"

namespace kiln::client {

// What selects a plan within one context.
struct PlanKey {
  // Such as "gemm fp8 nt n=4096 k=7168".
  std::string Describe() const;

  // None is null.
  const char* op;
  const char* dtype;
  const char* layout;
  const char* group_layout;
  const char* out_dtype;
  int64_t n;
  int64_t k;
  int64_t groups;
  int32_t sm_count;
  bool accumulate;
  bool batch_invariant;
  bool zero_padding;
};

// The plans of one context. Find takes no lock and allocates nothing; one thread adds at a time.
class PlanTable {
 public:
  // Null if there is none.
  const Plan* Find(const PlanKey& key) const { return FindMutable(key); }

  // The plan of `normalised`, made if need be, which `as_spelled` then finds too. Only the daemon
  // knows that "FP8", "e4m3" and no dtype at all mean the same.
  Plan& FindOrAdd(const PlanKey& normalised, const PlanKey& as_spelled);

 private:
  static constexpr int kBucketBits = 8;

  struct Entry {
    Entry(const PlanKey& key, Plan* plan);
    bool Matches(const PlanKey& other) const;

    std::array<std::string, 5> names;
    std::tuple<int64_t, int64_t, int64_t, int32_t, bool, bool, bool> numbers;
    Plan* plan;
  };

  static size_t BucketOf(const PlanKey& key);
  Plan* FindMutable(const PlanKey& key) const;
  Plan& Link(const PlanKey& key, Plan& plan);

  std::list<Plan> plans_;
  std::array<GrowOnlyList<Entry>, size_t{1} << kBucketBits> buckets_;
};

}  // namespace kiln::client
