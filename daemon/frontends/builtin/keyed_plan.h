#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "daemon/build/keyed_job.h"
#include "daemon/frontends/builtin/similar_strings.h"
#include "kernels/core/plan.h"

namespace kiln::daemon {

// This is a plan as the daemon remembers it: with the keys of its cubins, so that a hit hashes no
// source, and compressed, so that thousands fit. A request unpacks only the parts that it returns.
// It is thread-safe.
class KeyedPlan {
 public:
  using Segment = kernels::Plan::Segment;

  // `common` is what the jobs of all the plan's sources share.
  KeyedPlan(kernels::Plan plan, compiler::Job common, const std::string& headers_digest);

  const std::vector<Segment>& segments() const { return outline_.segments; }
  const Segment& SegmentFor(int64_t m) const { return outline_.SegmentFor(m); }

  v1::Variant VariantOf(const Segment& segment) const;
  std::shared_ptr<const KeyedJob> JobOf(const Segment& segment) const;
  // Returns one for each cubin.
  std::vector<std::shared_ptr<const KeyedJob>> AllJobs() const;

  // Returns true for the first caller only.
  bool NoteLaunch() const { return !launched_.exchange(true); }

  // Returns about how much memory it holds.
  size_t bytes() const;

 private:
  // Returns the job of one of `outline_.sources`, without its key.
  KeyedJob Unpack(size_t source) const;
  std::shared_ptr<const KeyedJob> JobAt(size_t source) const;

  kernels::Plan outline_;  // It lacks the variants and the sources' bodies.
  const compiler::Job common_;
  SimilarStrings variants_;
  SimilarStrings bodies_;
  std::vector<std::string> source_keys_;
  mutable std::atomic<bool> launched_ = false;
};

}  // namespace kiln::daemon
