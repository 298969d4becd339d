// Every version must open what earlier ones wrote. A folder under fixtures/ is never edited: a new
// format gets a new one. Each holds one pinned cubin for GemmKey(128), its history and a profile.
#include <google/protobuf/util/message_differencer.h>

#include "base/sha256.h"
#include "tests/e2e/node.h"

namespace kiln::testing {
namespace {

class Formats : public ::testing::TestWithParam<const char*> {
 protected:
  static std::string Fixture(const std::string& name) {
    std::string bytes =
        ReadFile(SOURCE_ROOT "/tests/e2e/fixtures/" + std::string(GetParam()) + "/" + name);
    EXPECT_FALSE(bytes.empty()) << name;
    return bytes;
  }

  static v1::Artifact RecordedArtifact() {
    v1::GetKernelResponse response;
    EXPECT_TRUE(response.ParseFromString(Fixture("GetKernelResponse.binpb")));
    return response.artifact();
  }

  static void ExpectHoldsTheFixture(const Node& node) {
    const Rpc rpc = node.rpc();
    const auto verified = Must(rpc.Call<v1::VerifyResponse>("Admin/Verify", v1::VerifyRequest()));
    EXPECT_EQ(verified.checked(), 1);
    const auto listed = Must(rpc.Call<v1::ListResponse>("Admin/List", v1::ListRequest()));
    ASSERT_EQ(listed.entries_size(), 1);
    EXPECT_TRUE(listed.entries(0).pinned());
    EXPECT_EQ(listed.entries(0).metadata().cubin_sha256(), Sha256Hex(RecordedArtifact().cubin()));
    const auto profiles = Must(
        rpc.Call<v1::ListProfilesResponse>("Calibration/ListProfiles", v1::ListProfilesRequest()));
    ASSERT_EQ(profiles.entries_size(), 1);
    EXPECT_EQ(profiles.entries(0).profile().model().gpu_model(), "Fixture GPU");
    // Its features are those of no cost model, as an old profile's may be after an upgrade.
    EXPECT_TRUE(profiles.entries(0).outdated());
    v1::RequestKey key = GemmKey(128);
    key.set_gpu_model("Fixture GPU");
    EXPECT_NE(Must(rpc.Explain(key)).cost_model().gpu_model(), "Fixture GPU");
  }
};
INSTANTIATE_TEST_SUITE_P(, Formats, ::testing::Values("0.1", "0.2"));

TEST_P(Formats, TheStoreOpensAndItsHistoryReplays) {
  Node node({.start = false});
  WriteFile(node.state_dir() + "/store.db", Fixture("store.db"));
  node.Start();
  ExpectHoldsTheFixture(node);
  v1::ReplayRequest request;
  request.set_id(1);
  Must(node.rpc().Call<v1::ReplayResponse>("Admin/Replay", request));
  EXPECT_TRUE(node.Get(128).cache_hit());
}

TEST_P(Formats, TheBundleImports) {
  const Node node;
  Must(node.rpc().Import(Fixture("kernels.bundle"), /*pin=*/true));
  ExpectHoldsTheFixture(node);
}

TEST_P(Formats, OldRequestsMeanTheSameAndOldRepliesHaveNoUnknownField) {
  const Node node;
  const auto check = [&](const std::string& method, auto old_reply) {
    ASSERT_TRUE(old_reply.ParseFromString(Fixture(method + "Response.binpb")));
    const size_t bytes = old_reply.ByteSizeLong();
    old_reply.DiscardUnknownFields();
    EXPECT_EQ(old_reply.ByteSizeLong(), bytes);
    decltype(old_reply) reply;
    ASSERT_TRUE(reply.ParseFromString(
        Must(node.rpc().CallRaw("Kernels/" + method, Fixture(method + "Request.binpb")))));
    google::protobuf::util::MessageDifferencer differencer;
    differencer.set_scope(google::protobuf::util::MessageDifferencer::PARTIAL);
    EXPECT_TRUE(differencer.Compare(old_reply.key(), reply.key())) << reply.key().DebugString();
    EXPECT_EQ(reply.key().shape().n(), 128);
  };
  check("GetKernel", v1::GetKernelResponse());
  check("GetPlan", v1::GetPlanResponse());
}

}  // namespace
}  // namespace kiln::testing
