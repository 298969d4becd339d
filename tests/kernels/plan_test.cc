#include "kernels/core/plan.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <set>

#include "client/lib/device.h"
#include "client/lib/message.h"
#include "client/lib/recipe.h"
#include "tests/fake_driver/state.h"
#include "tests/kernels/families.h"

namespace kiln::kernels {
namespace {

using ::testing::HasSubstr;

// Its lines are padded to 16 elements.
kiln_tensor DeviceTensor(kiln_dtype dtype, std::vector<int64_t> shape, bool transposed = false) {
  const int rank = static_cast<int>(shape.size());
  if (transposed) std::swap(shape[rank - 1], shape[rank - 2]);
  kiln_tensor tensor = {reinterpret_cast<void*>(0x7000'0000'0000), dtype, rank, {}, {}};
  for (int64_t axis = rank - 1, stride = 1; axis >= 0; --axis) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = stride;
    stride *= CeilDiv(shape[axis], 16) * 16;
  }
  if (transposed) {
    std::swap(tensor.shape[rank - 1], tensor.shape[rank - 2]);
    std::swap(tensor.strides[rank - 1], tensor.strides[rank - 2]);
  }
  return tensor;
}

// As kiln.h describes them.
std::vector<kiln_tensor> ValidOperands(const Problem& problem, int64_t m) {
  using gemm::Groups;
  const gemm::Matmul& p = dynamic_cast<const gemm::MatmulProblem&>(problem).matmul;
  if (p.has_partial_sums) {
    return {DeviceTensor(KILN_BF16, {m, p.k}), DeviceTensor(KILN_FP32, {p.n, p.k}),
            DeviceTensor(KILN_FP32, {3, m, p.n}), DeviceTensor(KILN_FP32, {3, m})};
  }
  const bool fp8 = p.loop.has_scales;
  const bool grouped = !p.IsDense();
  const bool masked = p.grouping == Groups::kCounts;
  const kiln_dtype input = fp8 ? KILN_FP8_E4M3 : KILN_BF16;
  const auto shape = [&](bool batched, int64_t rows, int64_t columns) {
    return batched ? std::vector{p.groups, rows, columns} : std::vector{rows, columns};
  };
  const int64_t k_blocks = CeilDiv(p.k, 128);
  std::vector<kiln_tensor> all = {DeviceTensor(input, shape(masked, m, p.k), !p.a_k_major)};
  if (fp8) all.push_back(DeviceTensor(KILN_FP32, shape(masked, m, k_blocks), m % 2 == 0));
  all.push_back(DeviceTensor(input, shape(grouped, p.n, p.k), !p.b_k_major));
  if (fp8) all.push_back(DeviceTensor(KILN_FP32, shape(grouped, CeilDiv(p.n, 128), k_blocks)));
  all.push_back(DeviceTensor(p.fp32_output ? KILN_FP32 : KILN_BF16, shape(masked, m, p.n)));
  if (p.accumulate) all.push_back(all.back());
  if (grouped) {
    all.push_back(DeviceTensor(p.grouping == Groups::kSizes ? KILN_INT64 : KILN_INT32,
                               {p.grouping == Groups::kIndex ? m : p.groups}));
  }
  return all;
}

// Runs a recipe in the real client, against a driver that enforces CUDA's rules. Returns the error.
std::string LaunchError(const v1::Recipe& message, const std::vector<kiln_tensor>& operands) {
  const client::Driver* driver = nullptr;
  client::ContextId context = 0;
  EXPECT_TRUE(client::Driver::Open(&driver).ok());
  EXPECT_TRUE(client::CurrentContextId(*driver, nullptr, nullptr, context).ok());
  client::Recipe recipe;
  const client::Status parsed = recipe.Parse(
      *client::Unpack<Kiln__V1__Recipe>(kiln__v1__recipe__descriptor, message.SerializeAsString()));
  if (!parsed.ok()) return parsed.message();

  CUmod_st module;
  module.context_id = context;
  CUfunc_st function = {&module, "gemm", {{0, recipe.launches()[0].argument_bytes()}}};
  recipe.launches()[0].SetFunction(&function);
  driver->cuFuncSetAttribute(&function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             static_cast<int>(message.shared_memory_bytes()));
  std::vector<const kiln_tensor*> pointers;
  pointers.reserve(operands.size());
  for (const kiln_tensor& operand : operands) pointers.push_back(&operand);
  return recipe.Launch(*driver, {pointers}, nullptr, 0).message();
}

absl::StatusOr<Plan> PlanOf(const std::string& text) { return DefaultPlan(Key(text)); }

void ExpectSound(const Problem& problem, const Plan& plan) {
  int64_t next_m = 0;
  for (const Plan::Segment& segment : plan.segments) {
    ASSERT_EQ(segment.first_m, next_m);
    ASSERT_GE(segment.last_m, segment.first_m);
    next_m = segment.last_m + 1;
    ASSERT_LT(segment.source, plan.sources.size());
    const v1::Recipe& recipe = plan.variants.at(segment.variant).recipe();
    EXPECT_LE(recipe.shared_memory_bytes(), problem.request.arch->max_shared_bytes);

    for (const int64_t m : {segment.first_m, std::min<int64_t>(segment.last_m, 1 << 16)}) {
      const uint64_t before = fake::Counts().launches;
      ASSERT_EQ(LaunchError(recipe, ValidOperands(problem, m)), "") << "m = " << m;
      ASSERT_EQ(fake::Counts().launches - before, m > 0 ? 1 : 0) << "m = " << m;
      if (m > 0 && problem.request.arch->capability == 90 && problem.request.Integer("k") > 0) {
        EXPECT_LE(fake::LastLaunch().grid[0], problem.request.key.sm_count());
      }
    }
  }
  EXPECT_EQ(next_m, kMaxM + 1);
}

TEST(PlanTest, CoversEveryMFitsSharedMemoryAndSatisfiesItsOwnRecipes) {
  std::mt19937 random(1);
  const auto up_to = [&](double limit) {  // As often small as large.
    return static_cast<int64_t>(std::pow(limit, std::uniform_real_distribution()(random)));
  };
  for (const Arch& arch : Archs()) {
    for (int round = 0; round < (arch.capability == 90 ? 4 : 1); ++round) {
      for (v1::RequestKey key : Families(arch)) {
        key.mutable_shape()->set_n(up_to(40000));
        key.mutable_shape()->set_k(up_to(40000) - 1);
        if (key.groups() > 0) key.set_groups(up_to(300));
        key.set_sm_count(random() % 2 == 0 ? 0 : static_cast<int>(up_to(132)));
        key.set_batch_invariant(random() % 4 == 0);
        SCOPED_TRACE(key.ShortDebugString());
        ExpectSound(*MustParse(key), DefaultPlan(key).value());
      }
    }
  }
}

TEST(PlanTest, ARecipeRefusesBadOperandsByNameAndRule) {
  const std::string text = "shape { n: 130 k: 130 }";
  const v1::Recipe recipe = PlanOf(text)->variants[0].recipe();
  const auto error = [&](int operand, auto change) {
    std::vector<kiln_tensor> operands = ValidOperands(*MustParse(Key(text)), 5);
    change(operands[operand]);
    return LaunchError(recipe, operands);
  };
  EXPECT_THAT(error(0, [](auto& a) { a.strides[0] = 130; }),
              HasSubstr("rows of a must be a multiple of 16 bytes from 0 to 2^40, not 130"));
  EXPECT_THAT(error(1, [](auto& scales) { scales.shape[1] = 1; }),
              HasSubstr("a_scales must have shape [5, 2], not [5, 1]"));
  EXPECT_THAT(error(2, [](auto& b) { b.data = static_cast<char*>(b.data) + 4; }),
              HasSubstr("b must start at a multiple of 16 bytes, not 4 past one"));
  EXPECT_THAT(error(3, [](auto& scales) { scales.data = nullptr; }),
              HasSubstr("b_scales has elements, but its data is null"));
  EXPECT_THAT(error(4, [](auto& d) { d.strides[1] = 2; }),
              HasSubstr("d must be contiguous along its last axis, but its stride is 2"));
  EXPECT_THAT(error(4, [](auto& d) { d.strides[0] = 8; }), HasSubstr("d must not overlap"));
}

TEST(PlanTest, PartialSumsMustNotShareMemory) {
  const std::string text = "op: 'hc-prenorm' shape { n: 24 k: 512 }";
  for (const int output : {2, 3}) {
    std::vector<kiln_tensor> operands = ValidOperands(*MustParse(Key(text)), 5);
    operands[output].strides[0] = 0;
    EXPECT_THAT(LaunchError(PlanOf(text)->variants[0].recipe(), operands),
                HasSubstr("is written, so no stride of it may be 0"));
  }
}

TEST(PlanTest, OnlyBatchInvariantPlansNeverSplitK) {
  const auto splits = [](const std::string& text) {
    const Plan plan = PlanOf(text + " shape { n: 512 k: 7168 }").value();
    return std::any_of(plan.sources.begin(), plan.sources.end(), [](const KernelSource& source) {
      return source.body.find("kSplitsK = true") != std::string::npos;
    });
  };
  EXPECT_TRUE(splits(""));
  EXPECT_FALSE(splits("batch_invariant: true"));
}

TEST(PlanTest, GroupAndSmCountsAreNotCompiledIn) {
  const std::string common = "op: 'masked' shape { n: 512 k: 512 } force_tile: 'mma-64x64x128-s4' ";
  EXPECT_EQ(PlanOf(common + "groups: 4")->sources[0].body,
            PlanOf(common + "groups: 9 sm_count: 78")->sources[0].body);
}

TEST(PlanTest, EveryShippedModelHasACoefficientForEachFeature) {
  for (const v1::CostModel& model : Registered().cost_models) {
    EXPECT_EQ(model.coefficients_size(), model.feature_names_size()) << model.name();
  }
}

TEST(PlanTest, AForcedCandidateServesEveryM) {
  const std::string shape = "shape { n: 4096 k: 7168 } ";
  const auto problem = MustParse(Key(shape));
  const auto ranked = RankCandidates(*problem, 64, DefaultCostModel(*problem));
  std::set<std::string> names;
  for (const auto& candidate : ranked) EXPECT_TRUE(names.insert(candidate.name()).second);

  const Plan plan = PlanOf(shape + "force_tile: '" + ranked.back().name() + "'").value();
  ASSERT_EQ(plan.segments.size(), 1);
  EXPECT_EQ(plan.variants[0].name(), ranked.back().name());
}

TEST(PlanTest, TheFirstPartsOfANameLeaveTheCandidatesThatTheyBegin) {
  const auto forced = [](const std::string& tile) {
    return PlanOf("shape { n: 4096 k: 7168 } force_tile: '" + tile + "'");
  };
  const Plan plan = forced("128x128x128").value();
  for (const v1::Variant& variant : plan.variants) {
    EXPECT_THAT(variant.name(), ::testing::StartsWith("128x128x128-"));
  }
  EXPECT_THAT(forced("128x128x128-w2-s99").status().ToString(),
              HasSubstr("use one of 128x128x128-w2-"));
  EXPECT_THAT(forced("128x12").status().ToString(), HasSubstr("use one of 8x32x128, "));
}

}  // namespace
}  // namespace kiln::kernels
