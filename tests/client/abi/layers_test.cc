// Whole layers through the C ABI, as far as the fake driver can tell.

#include "tests/client/abi/fakes.h"

namespace kiln::testing {
namespace {

constexpr int64_t kTokens = 64;

kiln_tensor WorkspaceOf(const Op& op) {
  return Dense(KILN_UINT8, {op->workspace_bytes + kTokens * op->workspace_bytes_per_m});
}

TEST(WholeLayers, ALinearOneIsTheQuantiserAndTheProduct) {
  const Client client = Connect(SharedDaemon().socket());
  const Op op = client.Open("linear", "n=256,k=256");
  const Layer gemm = {.m = kTokens};
  const kiln_tensor x = Dense(KILN_BF16, {kTokens, 256}), workspace = WorkspaceOf(op);
  const uint64_t launches = fake::Counts().launches;
  client.Launch(op, {&x, &gemm.b, &gemm.b_scales, &gemm.d, &workspace});
  EXPECT_EQ(fake::Counts().launches, launches + 2);
  EXPECT_THAT(fake::LastLaunch().entry, HasSubstr("kiln_linear_n256_k256"));
}

TEST(WholeLayers, AnExpertOneEndsInItsSum) {
  const Client client = Connect(SharedDaemon().socket());
  const Op op = client.Open("moe", "hidden=256,width=128,experts=8,top_k=2");
  const kiln_tensor x = Dense(KILN_BF16, {kTokens, 256}), workspace = WorkspaceOf(op);
  const kiln_tensor ids = Dense(KILN_INT32, {kTokens, 2}), weights = Dense(KILN_FP32, {kTokens, 2});
  const kiln_tensor gate_up = Dense(KILN_FP8_E4M3, {8, 256, 256});
  const kiln_tensor gate_up_scales = Dense(KILN_FP32, {8, 2, 2});
  const kiln_tensor down = Dense(KILN_FP8_E4M3, {8, 256, 128});
  const kiln_tensor down_scales = Dense(KILN_FP32, {8, 2, 1});
  client.Launch(op, {&x, &ids, &weights, &gate_up, &gate_up_scales, &down, &down_scales, &x,
                     /*expert_map=*/nullptr, &workspace});
  EXPECT_STREQ(fake::LastLaunch().entry, "kiln_moe_combine");
}

}  // namespace
}  // namespace kiln::testing
