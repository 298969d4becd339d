#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "client/lib/recipe.h"

namespace kiln::client {

// Holds the variants of one problem that are ready to launch in one context, by M. Readers take no
// lock; one thread writes at a time.
class LoadedPlan {
 public:
  struct Segment {
    int64_t first_m;
    int64_t last_m;
    std::shared_ptr<const Recipe> recipe;
  };

  // Null if nothing serves `m`.
  const Recipe* Find(int64_t m) const;

  // Whether every M from 0 to `last_m` is served.
  bool Covers(int64_t last_m) const;

  // Fills gaps only: once an M has a kernel it keeps it, even if the daemon has changed its mind.
  void Add(std::span<const Segment> segments);

 private:
  using Segments = std::vector<Segment>;  // Ascending and disjoint.

  // The last is current. A reader may still be in any other, so all are kept.
  std::list<Segments> versions_{1};
  std::atomic<const Segments*> current_ = &versions_.back();
};

}  // namespace kiln::client
