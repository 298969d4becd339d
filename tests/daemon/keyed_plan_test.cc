#include "daemon/frontends/builtin/keyed_plan.h"

#include "daemon/frontends/builtin/planner.h"
#include "kernels/core/registry.h"
#include "tests/support/status_matchers.h"

namespace kiln::daemon {
namespace {

TEST(KeyedPlan, UnpacksToThePlanAndIsSmallEnoughForThousands) {
  v1::RequestKey key;
  key.mutable_shape()->set_n(4096);
  key.mutable_shape()->set_k(7168);
  const auto problem = testing::Must(kernels::ParseProblem(key));
  const kernels::Plan plan =
      testing::Must(kernels::MakePlan(*problem, kernels::DefaultCostModel(*problem)));
  const KeyedPlan keyed_plan(plan, {.arch = "sm_90a"}, "headers");

  ASSERT_GT(plan.sources.size(), 4);
  EXPECT_EQ(keyed_plan.AllJobs().size(), plan.sources.size());
  for (const kernels::Plan::Segment& segment : plan.segments) {
    const KeyedPlan::Segment& found = keyed_plan.SegmentFor(segment.first_m);
    EXPECT_TRUE(keyed_plan.VariantOf(found).SerializeAsString() ==
                plan.variants[segment.variant].SerializeAsString());
    const kernels::KernelSource& source = plan.sources[segment.source];
    const compiler::Job job = {
        .arch = "sm_90a", .prefix = source.prefix, .body = source.body, .entry = source.entry};
    const std::shared_ptr<const KeyedJob> keyed = keyed_plan.JobOf(found);
    EXPECT_EQ(keyed->job.body, job.body);
    EXPECT_EQ(keyed->label, source.label);
    EXPECT_EQ(keyed->source_key, cache::SourceKey(KeyInputs(job, "headers")));
  }
  EXPECT_LT(keyed_plan.bytes() * 2000, Planner::kMaxPlanBytes);
}

}  // namespace
}  // namespace kiln::daemon
