#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "client/lib/device.h"
#include "client/lib/modules.h"
#include "client/lib/plan_table.h"
#include "kiln/v1/kernels.pb-c.h"

namespace kiln::client {

// Holds everything that a client has loaded into one CUDA context.
class Context {
 public:
  Context(const Driver& driver, ContextId id, uint64_t process, Device device)
      : driver_(driver), id_(id), process_(process), device_(std::move(device)) {}

  const Driver& driver() const { return driver_; }
  ContextId id() const { return id_; }
  // Tells apart a forked child, which may see its parent's ids but cannot use those contexts.
  uint64_t process() const { return process_; }
  const Device& device() const { return device_; }
  Modules& modules() { return modules_; }

  // These take no lock.
  const LoadedPlan* FindPlan(const PlanKey& key) const { return plans_.Find(key); }
  const Recipe* FindRecipe(const PlanKey& key, int64_t m) const {
    const LoadedPlan* plan = FindPlan(key);
    return plan != nullptr ? plan->Find(m) : nullptr;
  }

  // These load what the daemon sent in answer to `key`.
  Status Add(const PlanKey& key, const Kiln__V1__GetKernelResponse& response);
  Status Add(const PlanKey& key, const Kiln__V1__GetPlanResponse& response);

 private:
  Status LoadVariant(const Kiln__V1__Variant* variant, const Kiln__V1__Artifact* artifact,
                     std::shared_ptr<const Recipe>& loaded);
  Status Publish(const PlanKey& key, const Kiln__V1__RequestKey* normalised,
                 std::span<const LoadedPlan::Segment> segments);

  const Driver& driver_;
  const ContextId id_;
  const uint64_t process_;
  const Device device_;
  Modules modules_{driver_, device_};
  std::mutex publish_mutex_;  // This guards additions to `plans_`.
  PlanTable plans_;
};

}  // namespace kiln::client
