#include "client/lib/plan.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

#include "client/lib/plan_table.h"

namespace kiln::client {
namespace {

TEST(LoadedPlan, EachMKeepsTheFirstKernelThatServedIt) {
  constexpr int kRows = 40;
  const auto property = [&](const std::vector<std::pair<uint8_t, uint8_t>>& ranges) {
    LoadedPlan plan;
    std::array<const Recipe*, kRows> model{};
    for (const auto& [start, length] : ranges) {
      const LoadedPlan::Segment segment = {start % kRows, start % kRows + length % 12,
                                           std::make_shared<Recipe>()};
      plan.Add({&segment, 1});
      for (int m = 0; m < kRows; ++m) {
        const bool inside = m >= segment.first_m && m <= segment.last_m;
        if (inside && model[m] == nullptr) model[m] = segment.recipe.get();
        RC_ASSERT(plan.Find(m) == model[m]);
        RC_ASSERT(plan.Covers(m) == (std::count(model.data(), model.data() + m + 1, nullptr) == 0));
      }
    }
  };
  EXPECT_TRUE(rc::check(property));
}

TEST(PlanTable, EveryFieldOfTheKeyMatters) {
  const kiln_problem problem = {0, "gemm", "fp8", "nt", "", "bf16", 4096, 7168, 1, 0, "heads=2"};
  const PlanKey key = {problem, 132};
  PlanTable table;
  const LoadedPlan* plan = &table.FindOrAdd(key, key);
  const auto find_with = [&](auto field, auto value) {
    kiln_problem changed = problem;
    changed.*field = value;
    return table.Find({changed, 132});
  };
  using P = kiln_problem;
  const std::string same_text = "gemm";
  EXPECT_EQ(find_with(&P::op, same_text.c_str()), plan);
  EXPECT_EQ(find_with(&P::group_layout, nullptr), plan);
  EXPECT_EQ(find_with(&P::groups, 0), plan);
  for (const auto name :
       {&P::op, &P::dtype, &P::layout, &P::group_layout, &P::out_dtype, &P::parameters}) {
    EXPECT_EQ(find_with(name, "heads=3"), nullptr);
  }
  for (const auto number : {&P::n, &P::k, &P::groups}) EXPECT_EQ(find_with(number, 2), nullptr);
  EXPECT_EQ(find_with(&P::accumulate, 1), nullptr);
  EXPECT_EQ(table.Find({problem, 112}), nullptr);
  EXPECT_EQ(table.Find({problem, 132, KILN_LAUNCH_BATCH_INVARIANT}), nullptr);
}

}  // namespace
}  // namespace kiln::client
