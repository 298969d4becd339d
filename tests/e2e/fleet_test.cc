#include <list>
#include <set>

#include "cache/packing.h"
#include "cache/redis.h"
#include "tests/e2e/node.h"
#include "tests/support/sample_artifact.h"
#include "tests/support/test_redis.h"

namespace kiln::testing {
namespace {

class Fleet : public ::testing::Test {
 protected:
  void StartNodes(int count, const std::string& timeout_ms = "60000") {
    WriteFile(dir_ / "key", "a secret that the nodes share\n");
    for (int i = 0; i < count; ++i) {
      nodes_.emplace_back(
          DaemonOptions{.flags = {"--remote", "unix://" + redis_.socket(), "--remote-key-file",
                                  dir_ / "key", "--remote-timeout-ms", timeout_ms}});
    }
  }

  // Asks every node at once, and returns the one cubin that they all give.
  std::string GetEverywhere(int64_t n) {
    std::list<std::future<absl::StatusOr<v1::Artifact>>> replies;
    for (const Node& node : nodes_) replies.push_back(node.GetLater(n));
    std::set<std::string> cubins;
    for (auto& reply : replies) cubins.insert(Must(reply.get()).cubin());
    EXPECT_EQ(cubins.size(), 1);
    return *cubins.begin();
  }

  int64_t Total(int64_t (v1::StatsResponse::*counter)() const) const {
    int64_t total = 0;
    for (const Node& node : nodes_) total += (node.Stats().*counter)();
    return total;
  }

  TempDir dir_;
  TestRedis redis_;
  std::list<Node> nodes_;
};

TEST_F(Fleet, FourDaemonsCompileOnceAndEachKeepsTheCubin) {
  StartNodes(4);
  GetEverywhere(128);
  EXPECT_EQ(Total(&v1::StatsResponse::compiles), 1);
  EXPECT_EQ(Total(&v1::StatsResponse::remote_hits), 3);
  EXPECT_EQ(Total(&v1::StatsResponse::entries), 4);
}

TEST_F(Fleet, AForgedEntryIsNeverServed) {
  StartNodes(4);
  const v1::ExplainResponse target = Must(nodes_.front().rpc().Explain(GemmKey(128)));
  const v1::Artifact forged = SampleArtifact(target.source_key(), 1000, target.compiler_build());
  cache::Redis redis = Must(cache::Redis::Connect({redis_.socket()}, std::chrono::seconds(60)));
  Must(redis.Call({"SET", "kiln:1:entry:" + target.source_key() + ":" + target.compiler_build(),
                   std::string(32, 'm') + cache::Pack(forged)}));
  EXPECT_TRUE(GetEverywhere(128).starts_with("\177ELF"));
  EXPECT_GT(Total(&v1::StatsResponse::remote_rejections), 0);
  EXPECT_EQ(Total(&v1::StatsResponse::compiles), 1);
}

class FleetWithServerDown : public Fleet, public ::testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(, FleetWithServerDown, ::testing::Values(SIGSTOP, SIGKILL));

TEST_P(FleetWithServerDown, EveryNodeCompilesForItself) {
  StartNodes(4, "100");
  redis_.process().Signal(GetParam());
  EXPECT_TRUE(GetEverywhere(128).starts_with("\177ELF"));
  EXPECT_EQ(Total(&v1::StatsResponse::compiles), 4);
  EXPECT_GE(Total(&v1::StatsResponse::remote_errors), 4);
  EXPECT_THAT(
      nodes_.front().Stats().problems(),
      ::testing::Contains(HasSubstr(
          GetParam() == SIGSTOP ? "fleet cache does not answer (timed out)" : "fleet cache")));
}

TEST_F(Fleet, AShortOrEndlessSecretIsRefused) {
  WriteFile(dir_ / "key", "short\n");
  EXPECT_THAT(
      RunKilnd(dir_ / "s", dir_ / "state",
               {"--remote", "unix://" + redis_.socket(), "--remote-key-file", dir_ / "key"}),
      ExitsWith(1, "at least 16 bytes"));
  EXPECT_THAT(
      RunKilnd(dir_ / "s", dir_ / "state",
               {"--remote", "unix://" + redis_.socket(), "--remote-key-file", "/dev/urandom"}),
      ExitsWith(1, "longer than 65536 bytes"));
}

}  // namespace
}  // namespace kiln::testing
