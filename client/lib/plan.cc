#include "client/lib/plan.h"

#include <algorithm>

namespace kiln::client {
namespace {

auto FirstReaching(const std::vector<LoadedPlan::Segment>& segments, int64_t m) {
  return std::partition_point(
      segments.begin(), segments.end(),
      [m](const LoadedPlan::Segment& segment) { return segment.last_m < m; });
}

void FillGaps(LoadedPlan::Segment filler, std::vector<LoadedPlan::Segment>& segments) {
  while (filler.first_m <= filler.last_m) {
    auto next = FirstReaching(segments, filler.first_m);
    if (next == segments.end() || next->first_m > filler.first_m) {
      LoadedPlan::Segment gap = filler;
      if (next != segments.end()) gap.last_m = std::min(gap.last_m, next->first_m - 1);
      next = segments.insert(next, gap);
    }
    if (next->last_m >= filler.last_m) return;
    filler.first_m = next->last_m + 1;
  }
}

}  // namespace

const Recipe* LoadedPlan::Find(int64_t m) const {
  const Segments& segments = *current_.load(std::memory_order_acquire);
  const auto found = FirstReaching(segments, m);
  return found != segments.end() && found->first_m <= m ? found->recipe.get() : nullptr;
}

bool LoadedPlan::Covers(int64_t last_m) const {
  int64_t next_m = 0;
  for (const Segment& segment : *current_.load(std::memory_order_acquire)) {
    if (segment.first_m > next_m) return false;
    if (segment.last_m >= last_m) return true;
    next_m = segment.last_m + 1;
  }
  return false;
}

void LoadedPlan::Add(std::span<const Segment> segments) {
  Segments merged = versions_.back();
  for (const Segment& segment : segments) FillGaps(segment, merged);
  if (merged.size() == versions_.back().size()) return;
  current_.store(&versions_.emplace_back(std::move(merged)), std::memory_order_release);
}

}  // namespace kiln::client
