// Each typed call must mean the problem that a server prepares by name.

#include <functional>

#include "tests/client/abi/fakes.h"

namespace kiln::testing {
namespace {

constexpr int64_t kRows = 128;
constexpr int64_t kSide = 256;
constexpr int64_t kGroups = 4;

class ShortForms : public ::testing::Test {
 protected:
  ShortForms() { problem_.n = problem_.k = kSide; }

  // Loads the one kernel that the daemon gives `problem_` for `m`; the call must need no other.
  void ExpectServedByProblem(int64_t m, std::initializer_list<const kiln_tensor*> operands,
                             const std::function<void(const Client&)>& typed_call) const {
    const Client client = Connect(SharedDaemon().socket(), KILN_MISS_FAIL);
    LaunchOptions load_only;
    load_only.flags = KILN_LAUNCH_LOAD_ONLY;
    client.Launch(problem_, m, operands, load_only);
    const uint64_t launches = fake::Counts().launches;
    typed_call(client);
    EXPECT_EQ(fake::Counts().launches, launches + 1);
  }

  Problem problem_;
  kiln_tensor a_ = Dense(KILN_BF16, {kRows, kSide});
  kiln_tensor b_ = Dense(KILN_BF16, {kSide, kSide});
  kiln_tensor d_ = Dense(KILN_BF16, {kRows, kSide});
};

TEST_F(ShortForms, Bf16TakesItsLayoutFromTheStrides) {
  problem_.dtype = "bf16";
  for (const char* layout : {"nt", "nn", "tn", "tt"}) {
    problem_.layout = layout;
    const kiln_tensor a =
        layout[0] == 'n' ? a_ : MakeTensor(a_.data, KILN_BF16, {kRows, kSide}, {1, kRows});
    const kiln_tensor b =
        layout[1] == 't' ? b_ : MakeTensor(b_.data, KILN_BF16, {kSide, kSide}, {1, kSide});
    ExpectServedByProblem(kRows, {&a, &b, &d_},
                          [&](const Client& client) { client.Bf16Gemm(a, b, nullptr, d_); });
  }
}

TEST_F(ShortForms, Bf16AccumulatesIntoFp32) {
  problem_.dtype = "bf16";
  problem_.out_dtype = "fp32";
  problem_.accumulate = 1;
  d_.dtype = KILN_FP32;
  ExpectServedByProblem(kRows, {&a_, &b_, &d_, &d_},
                        [&](const Client& client) { client.Bf16Gemm(a_, b_, &d_, d_); });
}

TEST_F(ShortForms, EachGroupLayoutOfRowsHasItsOperation) {
  struct Case {
    kiln_group_layout layout;
    const char* op;
    const char* name;
    kiln_tensor groups;
  };
  problem_.dtype = "bf16";
  problem_.groups = kGroups;
  b_ = Dense(KILN_BF16, {kGroups, kSide, kSide});
  for (const Case& each : {
           Case{KILN_GROUPS_INDEX, "grouped-contiguous", nullptr, Dense(KILN_INT32, {kRows})},
           Case{KILN_GROUPS_PREFIX_SUM, "grouped-contiguous", "prefix-sum",
                Dense(KILN_INT32, {kGroups})},
           Case{KILN_GROUPS_SIZES, "grouped-stacked", nullptr, Dense(KILN_INT64, {kGroups})},
           Case{KILN_GROUPS_OFFSETS, "grouped-stacked", "offsets", Dense(KILN_INT32, {kGroups})},
       }) {
    problem_.op = each.op;
    problem_.group_layout = each.name;
    ExpectServedByProblem(kRows, {&a_, &b_, &d_, &each.groups}, [&](const Client& client) {
      client.Bf16GroupedGemm(a_, b_, d_, each.groups, each.layout);
    });
  }
}

TEST_F(ShortForms, MaskedGroupsClampTheirHintToTheCapacity) {
  problem_.op = "grouped-masked";
  problem_.groups = kGroups;
  a_ = Dense(KILN_FP8_E4M3, {kGroups, kRows, kSide});
  b_ = Dense(KILN_FP8_E4M3, {kGroups, kSide, kSide});
  d_ = Dense(KILN_BF16, {kGroups, kRows, kSide});
  const kiln_tensor a_scales = Dense(KILN_FP32, {kGroups, kRows, 2});
  const kiln_tensor b_scales = Dense(KILN_FP32, {kGroups, 2, 2});
  const kiln_tensor counts = Dense(KILN_INT32, {kGroups});
  for (const int64_t hint : {int64_t{0}, int64_t{1} << 40}) {
    ExpectServedByProblem(std::min(hint, kRows), {&a_, &a_scales, &b_, &b_scales, &d_, &counts},
                          [&](const Client& client) {
                            client.Fp8GroupedGemm(a_, a_scales, b_, b_scales, d_, counts,
                                                  KILN_GROUPS_COUNTS, hint);
                          });
  }
}

TEST_F(ShortForms, HyperConnectionSplitsAtRunTime) {
  problem_.op = "hc-prenorm";
  problem_.n = 24;
  b_ = Dense(KILN_FP32, {24, kSide});
  d_ = Dense(KILN_FP32, {kRows, 24});
  const kiln_tensor sums = Dense(KILN_FP32, {kRows});
  ExpectServedByProblem(kRows, {&a_, &b_, &d_, &sums}, [&](const Client& client) {
    client.HcPrenormGemm(a_, b_, Dense(KILN_FP32, {2, kRows, 24}), Dense(KILN_FP32, {2, kRows}));
  });
}

}  // namespace
}  // namespace kiln::testing
