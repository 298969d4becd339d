#include "client/lib/plan.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

#include "client/lib/plan_table.h"

namespace kiln::client {
namespace {

TEST(Plan, EachMKeepsTheFirstKernelThatServedIt) {
  constexpr int kRows = 40;
  const auto property = [&](const std::vector<std::pair<uint8_t, uint8_t>>& ranges) {
    Plan plan;
    std::array<const Kernel*, kRows> model{};
    for (const auto& [start, length] : ranges) {
      const Plan::Segment segment = {start % kRows, start % kRows + length % 12,
                                     std::make_shared<Kernel>()};
      plan.Add({&segment, 1});
      for (int m = 0; m < kRows; ++m) {
        const bool inside = m >= segment.first_m && m <= segment.last_m;
        if (inside && model[m] == nullptr) model[m] = segment.kernel.get();
        RC_ASSERT(plan.Find(m) == model[m]);
        RC_ASSERT(plan.Covers(m) == (std::count(model.data(), model.data() + m + 1, nullptr) == 0));
      }
    }
  };
  EXPECT_TRUE(rc::check(property));
}

TEST(PlanTable, EveryFieldOfTheKeyMatters) {
  const PlanKey key = {"gemm", "fp8", "nt", "", "bf16", 4096, 7168, 1, 132, false, false};
  PlanTable table;
  const Plan* plan = &table.FindOrAdd(key, key);
  const auto find_with = [&](auto field, auto value) {
    PlanKey changed = key;
    changed.*field = value;
    return table.Find(changed);
  };
  const std::string same_text = "gemm";
  EXPECT_EQ(find_with(&PlanKey::op, same_text.c_str()), plan);
  for (const auto name : {&PlanKey::op, &PlanKey::dtype, &PlanKey::layout, &PlanKey::group_layout,
                          &PlanKey::out_dtype}) {
    EXPECT_EQ(find_with(name, "other"), nullptr);
  }
  for (const auto number : {&PlanKey::n, &PlanKey::k, &PlanKey::groups}) {
    EXPECT_EQ(find_with(number, 2), nullptr);
  }
  EXPECT_EQ(find_with(&PlanKey::sm_count, 112), nullptr);
  EXPECT_EQ(find_with(&PlanKey::accumulate, true), nullptr);
  EXPECT_EQ(find_with(&PlanKey::batch_invariant, true), nullptr);
}

}  // namespace
}  // namespace kiln::client
