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
  Plan::Segment segment = {response.range->first, response.range->last};
  KILN_TRY(LoadKernel(response.variant, response.artifact, segment.kernel));
  return Publish(key, response.key, {&segment, 1});
}

Status Context::Add(const PlanKey& key, const Kiln__V1__GetPlanResponse& response) {
  std::map<std::pair<uint32_t, uint32_t>, std::shared_ptr<const Kernel>> kernels;
  std::vector<Plan::Segment> segments;
  for (const auto* segment : std::span(response.segments, response.n_segments)) {
    if (segment->range == nullptr || segment->variant >= response.n_variants ||
        segment->artifact >= response.n_artifacts) {
      return IncompleteReply("a segment's range, variant or artifact");
    }
    auto& kernel = kernels[{segment->variant, segment->artifact}];
    if (kernel == nullptr) {
      KILN_TRY(LoadKernel(response.variants[segment->variant],
                          response.artifacts[segment->artifact], kernel));
    }
    segments.push_back({segment->range->first, segment->range->last, kernel});
  }
  return Publish(key, response.key, segments);
}

Status Context::LoadKernel(const Kiln__V1__Variant* variant, const Kiln__V1__Artifact* artifact,
                           std::shared_ptr<const Kernel>& loaded) {
  if (variant == nullptr || variant->recipe == nullptr || artifact == nullptr) {
    return IncompleteReply("a recipe or an artifact");
  }
  auto kernel = std::make_shared<Kernel>();
  KILN_TRY(kernel->recipe.Parse(*variant->recipe));
  CUmodule module = nullptr;
  KILN_TRY(modules_.Load(*artifact, module));
  KILN_TRY(modules_.GetFunction(module, artifact->metadata->entry, kernel->function));
  // With the largest carve-out, a second block or the next kernel can share the multiprocessor.
  KILN_TRY_CUDA(driver_, cuFuncSetAttribute, kernel->function,
                CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  int largest_cluster = 0;
  KILN_TRY(modules_.LargestCluster(kernel->function, kernel->recipe.block_threads(),
                                   kernel->recipe.shared_bytes(), largest_cluster));
  kernel->recipe.LimitCluster(largest_cluster);

  if (const auto bytes = modules_.FirstParameterBytes(kernel->function);
      bytes && !kernel->recipe.FitsArgumentOf(*bytes)) {
    return Error(KILN_INTERNAL, "the recipe of ", variant->name, " packs a struct of ",
                 kernel->recipe.argument_bytes(), " bytes, but its kernel takes ", *bytes);
  }
  loaded = std::move(kernel);
  return {};
}

Status Context::Publish(const PlanKey& key, const Kiln__V1__RequestKey* normalised,
                        std::span<const Plan::Segment> segments) {
  if (normalised == nullptr) return IncompleteReply("a key");
  // A daemon ignores the fields that it does not know, and leaves them out of its answer.
  if (key.zero_padding && normalised->zero_padding == 0) {
    return Error(KILN_UNSUPPORTED, "this kilnd cannot zero the padding: upgrade it");
  }
  PlanKey normal = key;
  normal.op = normalised->op;
  normal.dtype = normalised->dtype;
  normal.layout = normalised->layout;
  normal.group_layout = normalised->group_layout;
  normal.out_dtype = normalised->out_dtype;
  const std::lock_guard lock(publish_mutex_);
  plans_.FindOrAdd(normal, key).Add(segments);
  return {};
}

}  // namespace kiln::client
