#include "client/lib/context.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

namespace kiln::client {
namespace {

Status IncompleteReply(const char* part) {
  return Error(KILN_INTERNAL, "kilnd's reply lacks ", part);
}

}  // namespace

Status Context::Add(const PlanKey& key, const Kiln__V1__GetKernelResponse& response) {
  if (response.range == nullptr) return IncompleteReply("a range");
  LoadedPlan::Segment segment = {response.range->first, response.range->last};
  KILN_TRY(LoadVariant(response.variant, response.artifact, segment.recipe));
  return Publish(key, response.key, {&segment, 1});
}

Status Context::Add(const PlanKey& key, const Kiln__V1__GetPlanResponse& response) {
  std::map<std::pair<uint32_t, uint32_t>, std::shared_ptr<const Recipe>> recipes;
  std::vector<LoadedPlan::Segment> segments;
  for (const auto* segment : std::span(response.segments, response.n_segments)) {
    if (segment->range == nullptr || segment->variant >= response.n_variants ||
        segment->artifact >= response.n_artifacts) {
      return IncompleteReply("a segment's range, variant or artifact");
    }
    auto& recipe = recipes[{segment->variant, segment->artifact}];
    if (recipe == nullptr) {
      KILN_TRY(LoadVariant(response.variants[segment->variant],
                           response.artifacts[segment->artifact], recipe));
    }
    segments.push_back({segment->range->first, segment->range->last, recipe});
  }
  return Publish(key, response.key, segments);
}

Status Context::LoadVariant(const Kiln__V1__Variant* variant, const Kiln__V1__Artifact* artifact,
                            std::shared_ptr<const Recipe>& loaded) {
  if (variant == nullptr || variant->recipe == nullptr || artifact == nullptr) {
    return IncompleteReply("a recipe or an artifact");
  }
  auto recipe = std::make_shared<Recipe>();
  KILN_TRY(recipe->Parse(*variant->recipe));
  CUmodule module = nullptr;
  KILN_TRY(modules_.Load(*artifact, module));
  for (KernelLaunch& launch : recipe->launches()) {
    KILN_TRY(launch.Load(driver_, modules_, module, artifact->metadata->entry));
  }
  loaded = std::move(recipe);
  return {};
}

Status Context::Publish(const PlanKey& key, const Kiln__V1__RequestKey* normalised,
                        std::span<const LoadedPlan::Segment> segments) {
  if (normalised == nullptr) return IncompleteReply("a key");
  // A daemon ignores the fields that it does not know, and leaves them out of its answer.
  if ((key.flags & KILN_LAUNCH_ZERO_PADDING) != 0 && normalised->zero_padding == 0) {
    return Error(KILN_UNSUPPORTED, "this kilnd cannot zero the padding: upgrade it");
  }
  const OwnedProblem problem(*normalised);
  const std::lock_guard lock(publish_mutex_);
  plans_.FindOrAdd({problem.get(), key.sm_count, key.flags}, key).Add(segments);
  return {};
}

}  // namespace kiln::client
