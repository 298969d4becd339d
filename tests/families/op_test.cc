// A family that libkiln has never heard of, launched through the C ABI.

#include <array>
#include <cstring>
#include <span>

#include "tests/client/abi/fakes.h"

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;

class RowNorm : public ::testing::Test {
 protected:
  static TestDaemon& Daemon() {
    static TestDaemon daemon({.command = {KilndPath() + "_with_row_norm"}});
    return daemon;
  }

  kiln_status Launch(const kiln_tensor* weights, std::initializer_list<double> scalars = {0.25}) {
    const std::array<const kiln_tensor*, 4> operands = {&x_, &y_, &workspace_, weights};
    return kiln_op_launch(client_.get(), op_.get(), operands.data(), operands.size(),
                          scalars.begin(), scalars.size(), nullptr);
  }

  Client client_ = Connect(Daemon().socket(), KILN_MISS_FAIL);
  Op op_ = client_.Open("Row_Norm", "norm=Euclidean, n=100");
  kiln_tensor x_ = Dense(KILN_FP32, {7, 100});
  kiln_tensor y_ = Dense(KILN_FP32, {7, 100});
  kiln_tensor workspace_ = Dense(KILN_UINT8, {28});
};

TEST_F(RowNorm, OpeningGivesTheOneSpellingAndWhatALaunchTakes) {
  EXPECT_STREQ(op_->problem->op, "row-norm");
  EXPECT_EQ(op_->problem->n, 100);
  EXPECT_STREQ(op_->problem->parameters, "norm=l2");
  std::vector<std::string> operands;
  for (const kiln_operand& operand : std::span(op_->operands, op_->operand_count)) {
    operands.push_back(operand.name + std::string(operand.is_written ? "!" : "") +
                       (operand.is_optional ? "?" : ""));
  }
  EXPECT_THAT(operands, ElementsAre("x", "y!", "workspace!", "weights?"));
  ASSERT_EQ(op_->scalar_count, 1);
  EXPECT_STREQ(op_->scalars[0], "epsilon");
  EXPECT_EQ(op_->workspace_bytes + 7 * op_->workspace_bytes_per_m, 28);

  const kiln_op* op = nullptr;
  EXPECT_THAT(kiln_op_open(client_.get(), "row-norm", "n=1,k=2", &op),
              FailsWith(KILN_INVALID_ARGUMENT, HasSubstr("its parameters are n, norm")));
}

TEST_F(RowNorm, APreparedOpMakesBothLaunchesWithItsScalarAndNoCall) {
  EXPECT_EQ(Launch(nullptr), KILN_NOT_PREPARED);
  client_.Prepare(op_);
  const uint64_t rpcs = client_.Stats().rpcs;
  const kiln_tensor weights = MakeTensor(reinterpret_cast<void*>(0x1000), KILN_FP32, {100});
  for (const kiln_tensor* given : {&weights, static_cast<const kiln_tensor*>(nullptr)}) {
    const uint64_t launches = fake::Counts().launches;
    ASSERT_THAT(Launch(given), Succeeds());
    EXPECT_EQ(fake::Counts().launches, launches + 2);

    const FakeLaunch last = fake::LastLaunch();
    struct {
      void *x, *weights, *y, *factors;
      float epsilon;
    } arguments{};
    std::memcpy(&arguments, last.parameters, sizeof(arguments));
    EXPECT_STREQ(last.entry, "row_norm_scale");
    EXPECT_EQ(last.grid[0], 7);
    EXPECT_EQ(arguments.weights, given != nullptr ? weights.data : nullptr);
    EXPECT_EQ(arguments.epsilon, 0.25);
  }
  EXPECT_EQ(client_.Stats().rpcs, rpcs);
}

TEST_F(RowNorm, BadArgumentsAreRefusedByNameBeforeAnyLaunch) {
  client_.Prepare(op_);
  const uint64_t launches = fake::Counts().launches;
  const auto refused = [](const char* why) {
    return FailsWith(KILN_INVALID_ARGUMENT, HasSubstr(why));
  };
  EXPECT_THAT(Launch(nullptr, {}), refused("takes 1 scalars (epsilon), but got 0"));
  const kiln_tensor short_weights = Dense(KILN_FP32, {99});
  EXPECT_THAT(Launch(&short_weights), refused("weights must have shape [100], not [99]"));
  y_.strides[0] = 101;
  EXPECT_THAT(Launch(nullptr), refused("y must be contiguous"));
  workspace_.shape[0] = 27;
  EXPECT_THAT(Launch(nullptr), refused("workspace must hold 28 bytes, not 27"));
  x_.rank = 0;
  EXPECT_THAT(Launch(nullptr), refused("x must have rank 2"));
  EXPECT_EQ(fake::Counts().launches, launches);
}

TEST_F(RowNorm, AShortFormAndAnOpShareTheirKernels) {
  client_.Prepare(client_.Open("gemm", "n=256,k=256"), /*max_m=*/1);
  EXPECT_THAT(Layer{.m = 1}.Run(client_), Succeeds());
}

}  // namespace
}  // namespace kiln::testing
