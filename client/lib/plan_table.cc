#include "client/lib/plan_table.h"

#include <algorithm>
#include <cstring>

namespace kiln::client {
namespace {

auto NamesOf(const PlanKey& key) {
  return std::array{key.op, key.dtype, key.layout, key.group_layout, key.out_dtype};
}

auto NumbersOf(const PlanKey& key) {
  return std::tuple(key.n, key.k, key.groups, key.sm_count, key.accumulate, key.batch_invariant,
                    key.zero_padding);
}

}  // namespace

std::string PlanKey::Describe() const {
  std::string text;
  for (const char* name : {op, dtype, layout, group_layout}) {
    if (*name != '\0') text += Concat(name, " ");
  }
  text += Concat("n=", n, " k=", k);
  if (groups != 1) text += Concat(" groups=", groups);
  if (*out_dtype != '\0') text += Concat(" out=", out_dtype);
  if (accumulate) text += " accumulate";
  if (batch_invariant) text += " batch-invariant";
  if (zero_padding) text += " zero-padding";
  return Concat(text, " sms=", sm_count);
}

PlanTable::Entry::Entry(const PlanKey& key, Plan* plan) : numbers(NumbersOf(key)), plan(plan) {
  const auto spelled = NamesOf(key);
  std::copy(spelled.begin(), spelled.end(), names.begin());
}

bool PlanTable::Entry::Matches(const PlanKey& other) const {
  const auto spelled = NamesOf(other);
  return numbers == NumbersOf(other) &&
         std::equal(names.begin(), names.end(), spelled.begin(),
                    [](const std::string& a, const char* b) { return strcmp(a.c_str(), b) == 0; });
}

size_t PlanTable::BucketOf(const PlanKey& key) {
  // Fibonacci hashing keeps the high bits, since the low bits of N and K are mostly zero.
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  uint64_t hash = 0;
  for (const int64_t number : {key.n, key.k, key.groups, int64_t{key.sm_count}}) {
    hash = (hash ^ static_cast<uint64_t>(number)) * kGoldenRatio;
  }
  return hash >> (64 - kBucketBits);
}

Plan* PlanTable::FindMutable(const PlanKey& key) const {
  const Entry* found =
      buckets_[BucketOf(key)].Find([&](const Entry& entry) { return entry.Matches(key); });
  return found != nullptr ? found->plan : nullptr;
}

Plan& PlanTable::Link(const PlanKey& key, Plan& plan) {
  const auto matches = [&](const Entry& entry) { return entry.Matches(key); };
  return *buckets_[BucketOf(key)].FindOrAdd(matches, key, &plan).plan;
}

Plan& PlanTable::FindOrAdd(const PlanKey& normalised, const PlanKey& as_spelled) {
  Plan* plan = FindMutable(normalised);
  if (plan == nullptr) plan = &Link(normalised, plans_.emplace_back());
  return Link(as_spelled, *plan);
}

}  // namespace kiln::client
