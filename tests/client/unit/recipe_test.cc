#include "client/lib/recipe.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <cstring>

#include "client/lib/device.h"
#include "client/lib/message.h"
#include "kiln/kiln.hpp"
#include "kiln/v1/recipe.pb.h"
#include "tests/fake_driver/state.h"

namespace kiln::client {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Launches one block for each row of x, in pairs, passing
// struct { int32 rows; int64 stride; CUtensorMap map; void* data; int32 constant_weights; }.
constexpr const char* kRowRecipe = R"pb(
  operands { name: "x" type: ELEMENT_TYPE_BF16 min_rank: 2 max_rank: 3 }
  expressions { op: EXTENT y: 1 }           # 0: rows
  expressions { op: EXTENT }                # 1: columns
  expressions { op: STRIDE y: 1 }           # 2
  expressions { op: ADDRESS }               # 3
  expressions { op: CONSTANT constant: 2 }  # 4
  expressions { op: MULTIPLY x: 2 y: 4 }    # 5: stride in bytes
  expressions { op: LESS x: 1 y: 2 }        # 6
  expressions { op: CONSTANT_WEIGHTS }      # 7
  preconditions {
    holds: 6
    message: "x's rows of {} need padding, but are {} apart"
    shown: [ 1, 2 ]
  }
  grid_blocks: 0
  cluster_blocks: 4
  block_threads: 384
  shared_memory_bytes: 1024
  supports_pdl: true
  parameters { scalar32: 0 }
  parameters { scalar64: 2 }
  parameters {
    tensor_map {
      type: ELEMENT_TYPE_BF16
      address: 3
      extents: [ 1, 0 ]
      stride_bytes: 5
      box: [ 64, 8 ]
      swizzle_bytes: 128
      l2_promotion_bytes: 256
    }
  }
  parameters { pointer: 3 }
  parameters { scalar32: 7 }
)pb";

struct RowArgument {
  int32_t rows;
  int32_t padding;
  int64_t stride;
  alignas(64) FakeTensorMap map;
  alignas(64) void* data;
  int32_t constant_weights;
  std::array<int32_t, 13> tail;
};

class RecipeTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(kRowRecipe, &message_));
    ASSERT_TRUE(Driver::Open(&driver_).ok());
    ContextId context = 0;
    ASSERT_TRUE(CurrentContextId(*driver_, nullptr, nullptr, context).ok());
    module_.context_id = context;
  }

  Status Parse() {
    recipe_ = {};
    KILN_TRY(recipe_.Parse(
        *Unpack<Kiln__V1__Recipe>(kiln__v1__recipe__descriptor, message_.SerializeAsString())));
    recipe_.launches()[0].SetFunction(&function_);
    return {};
  }

  Status Launch(std::initializer_list<const kiln_tensor*> operands, uint32_t flags = 0) {
    KILN_TRY(Parse());
    return recipe_.Launch(*driver_, {{operands.begin(), operands.size()}}, &x_, flags);
  }

  RowArgument LastArgument() const {
    RowArgument argument;
    std::memcpy(&argument, fake::LastLaunch().parameters, sizeof(argument));
    return argument;
  }

  v1::Recipe message_;
  Recipe recipe_;
  const Driver* driver_ = nullptr;
  CUmod_st module_;
  CUfunc_st function_ = {&module_, "rows", {{0, sizeof(RowArgument)}}};
  kiln_tensor x_ =
      MakeTensor(reinterpret_cast<void*>(0x7000'0000'1000), KILN_BF16, {6, 100}, {104, 1});
};

TEST_F(RecipeTest, PacksEachFieldAtItsNaturalAlignmentAndZeroesTheRest) {
  ASSERT_EQ(Launch({&x_}, KILN_LAUNCH_CONSTANT_WEIGHTS).message(), "");
  const RowArgument argument = LastArgument();
  EXPECT_EQ(argument.rows, 6);
  EXPECT_EQ(argument.padding, 0);
  EXPECT_EQ(argument.stride, 104);
  EXPECT_EQ(argument.data, x_.data);
  EXPECT_EQ(argument.constant_weights, 1);
  EXPECT_THAT(argument.tail, ::testing::Each(0));
  EXPECT_EQ(argument.map.address, 0x7000'0000'1000);
  EXPECT_THAT(argument.map.extents, ElementsAre(100, 6, 0, 0, 0));
  EXPECT_THAT(argument.map.stride_bytes, ElementsAre(208, 0, 0, 0));
  EXPECT_THAT(argument.map.box, ElementsAre(64, 8, 0, 0, 0));
  EXPECT_EQ(argument.map.type, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
  EXPECT_EQ(argument.map.swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_EQ(argument.map.l2_promotion, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  EXPECT_TRUE(recipe_.launches()[0].FitsArgumentOf(sizeof(RowArgument)));
  EXPECT_FALSE(recipe_.launches()[0].FitsArgumentOf(offsetof(RowArgument, constant_weights)));
}

TEST_F(RecipeTest, LaunchesItsShapeOnTheCallersStream) {
  ASSERT_TRUE(Launch({&x_}).ok());
  const FakeLaunch launch = fake::LastLaunch();
  EXPECT_EQ(launch.stream, &x_);
  EXPECT_THAT(launch.grid, ElementsAre(6, 1, 1));
  EXPECT_THAT(launch.cluster, ElementsAre(2, 1, 1));
  EXPECT_THAT(launch.block, ElementsAre(384, 1, 1));
  EXPECT_EQ(launch.shared_bytes, 1024);
  EXPECT_EQ(LastArgument().constant_weights, 0);
}

TEST_F(RecipeTest, ATensorMapIsNeverStale) {
  ASSERT_TRUE(Parse().ok());
  const kiln_tensor moved =
      MakeTensor(static_cast<char*>(x_.data) + 16, KILN_BF16, {6, 100}, {104, 1});
  const kiln_tensor longer = MakeTensor(x_.data, KILN_BF16, {8, 100}, {104, 1});
  const kiln_tensor wider = MakeTensor(x_.data, KILN_BF16, {6, 100}, {112, 1});
  const kiln_tensor refused = MakeTensor(x_.data, KILN_BF16, {6, 100}, {101, 1});
  const kiln_tensor misaligned =
      MakeTensor(static_cast<char*>(x_.data) + 2, KILN_BF16, {6, 100}, {104, 1});
  const kiln_tensor* same = &x_;
  for (const kiln_tensor* x :
       {same, same, &moved, &misaligned, same, &longer, same, &wider, &refused, &refused, &wider}) {
    const bool valid = x != &refused && x != &misaligned;
    ASSERT_EQ(recipe_.Launch(*driver_, {{&x, 1}}, nullptr, 0).ok(), valid);
    if (!valid) continue;
    const FakeTensorMap map = LastArgument().map;
    EXPECT_EQ(map.address, reinterpret_cast<uintptr_t>(x->data));
    EXPECT_EQ(map.extents[1], x->shape[0]);
    EXPECT_EQ(map.stride_bytes[0], 2 * x->strides[0]);
  }
}

TEST_F(RecipeTest, AClusterOfOneIsNoAttribute) {
  message_.set_cluster_blocks(6);
  ASSERT_TRUE(Launch({&x_}).ok());
  EXPECT_THAT(fake::LastLaunch().cluster, ElementsAre(0, 0, 0));
}

TEST_F(RecipeTest, PdlNeedsBothTheCallerAndTheKernel) {
  for (const bool supported : {false, true}) {
    for (const bool wanted : {false, true}) {
      message_.set_supports_pdl(supported);
      ASSERT_TRUE(Launch({&x_}, wanted ? KILN_LAUNCH_PDL : 0).ok());
      EXPECT_EQ(fake::LastLaunch().pdl, supported && wanted);
    }
  }
}

TEST_F(RecipeTest, AnEmptyGridOrLoadOnlyLaunchesNothing) {
  const uint64_t before = fake::Counts().launches;
  const kiln_tensor empty = MakeTensor(nullptr, KILN_BF16, {0, 100}, {104, 1});
  EXPECT_TRUE(Launch({&empty}).ok());
  EXPECT_TRUE(Launch({&x_}, KILN_LAUNCH_LOAD_ONLY).ok());
  EXPECT_EQ(fake::Counts().launches, before);
}

TEST_F(RecipeTest, NamesTheOperandAndTheRule) {
  const auto refusal = [&](const kiln_tensor& x) { return Launch({&x}).message(); };
  EXPECT_EQ(refusal(MakeTensor(x_.data, KILN_BF16, {6, 100})),
            "x's rows of 100 need padding, but are 100 apart");
  EXPECT_EQ(refusal(MakeTensor(x_.data, KILN_FP32, {6, 100})), "x must be bf16, but is fp32");
  EXPECT_EQ(refusal(MakeTensor(x_.data, KILN_BF16, {6})),
            "x must have rank 2 to 3, but has rank 1");
  EXPECT_EQ(refusal(MakeTensor(x_.data, KILN_BF16, {-6, 8})), "x has the negative extent -6");
  EXPECT_EQ(refusal(MakeTensor(nullptr, KILN_BF16, {6, 8})),
            "x has elements, but its data is null");
  EXPECT_THAT(refusal(MakeTensor(x_.data, KILN_BF16, {1LL << 32, 8}, {16, 1})),
              HasSubstr("a grid of 4294967296 blocks"));
  EXPECT_EQ(Launch({nullptr}).message(), "x is missing");
  EXPECT_EQ(Launch({&x_, &x_}).message(), "this problem takes 1 operands (x), but got 2");
}

TEST_F(RecipeTest, ShowsWhatTheDriverRefused) {
  x_.strides[0] = 101;
  const Status map = Launch({&x_});
  EXPECT_EQ(map.code(), KILN_CUDA_ERROR);
  EXPECT_THAT(map.message(), HasSubstr("extents [100, 6], byte strides [202] and box [64, 8]"));
  x_ = MakeTensor(x_.data, KILN_BF16, {7, 100}, {104, 1});
  EXPECT_THAT(Launch({&x_}).message(),
              AllOf(HasSubstr("grid 7x1x1, cluster 2x1x1"), HasSubstr("INVALID_CLUSTER_SIZE")));
}

TEST_F(RecipeTest, RefusesAFeatureThatItLacksByName) {
  message_.add_required_features("im2col-tensor-maps");
  EXPECT_EQ(Parse().code(), KILN_UNSUPPORTED);
  EXPECT_THAT(Parse().message(), HasSubstr("\"im2col-tensor-maps\""));
}

TEST_F(RecipeTest, RefusesADamagedRecipe) {
  const auto map = [](v1::Recipe& recipe) {
    return recipe.mutable_parameters(2)->mutable_tensor_map();
  };
  const std::vector<std::function<void(v1::Recipe&)>> damages = {
      [](auto& recipe) { recipe.set_grid_blocks(8); },
      [](auto& recipe) { recipe.mutable_preconditions(0)->add_shown(8); },
      [](auto& recipe) { recipe.mutable_operands(0)->clear_type(); },
      [](auto& recipe) { recipe.add_parameters(); },
      [](auto& recipe) { recipe.add_parameters()->set_pointer(8); },
      [&](auto& recipe) { map(recipe)->add_box(1); },
      [&](auto& recipe) { map(recipe)->clear_stride_bytes(); },
      [&](auto& recipe) { map(recipe)->set_swizzle_bytes(48); },
      [](auto& recipe) {
        for (int i = 0; i < 512; ++i) recipe.add_parameters()->set_pointer(3);
      },
  };
  const v1::Recipe whole = message_;
  for (size_t i = 0; i < damages.size(); ++i) {
    damages[i](message_ = whole);
    EXPECT_FALSE(Parse().ok()) << "damage " << i;
  }
}

}  // namespace
}  // namespace kiln::client
