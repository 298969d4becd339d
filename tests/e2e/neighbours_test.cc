// What one client can take from the others.
#include "base/unix_socket.h"
#include "tests/e2e/node.h"
#include "tests/support/stalled_client.h"

namespace kiln::testing {
namespace {

TEST(Neighbours, TheClientThatHasNotReadForLongestIsCutOffOnceRepliesPileUp) {
  const Node node;
  node.Get(128);
  const StalledClient first(node.socket(), GemmKey(128), 600);
  ASSERT_TRUE(Eventually([&] { return node.Stats().hits() == 600; }));
  EXPECT_FALSE(first.CutOff());
  const StalledClient second(node.socket(), GemmKey(128), 600);
  EXPECT_TRUE(Eventually([&] { return first.CutOff() && node.Stats().hits() == 1200; }));
  EXPECT_FALSE(second.CutOff());
  EXPECT_TRUE(node.Get(128).cache_hit());
  EXPECT_THAT(node.Log(), HasSubstr("event=client_cut_off cause=unread_replies"));
}

TEST(Neighbours, AClientWithAFullSocketCannotKeepTheDaemonFromStopping) {
  Node node;
  node.Get(128);
  const StalledClient stalled(node.socket(), GemmKey(128), 100, /*window_bytes=*/1 << 30);
  ASSERT_TRUE(Eventually([&] { return node.Stats().hits() == 100; }));
  node.process().Signal(SIGTERM);
  EXPECT_TRUE(Eventually([&] { return !node.process().Running(); }));
}

TEST(Neighbours, AProcessCannotHoldEveryThread) {
  Node node({.workers = 1});
  node.FreezeWorkers();
  const StalledClient flood(node.socket(), GemmKey(128), 8000);
  EXPECT_TRUE(Eventually([&] { return flood.CutOff(); }));
  EXPECT_EQ(RunToEnd({E2E_CLIENT, node.socket(), "get", "64"}).exit_code, 0);
  EXPECT_THAT(node.Log(), HasSubstr("event=client_cut_off cause=too_many_calls"));
}

TEST(Neighbours, IdleConnectionsCannotHoldEveryDescriptor) {
  const Node node({.command = {"prlimit", "--nofile=256", KilndPath()}});
  std::vector<UniqueFd> idle(300);
  for (UniqueFd& connection : idle) ASSERT_EQ(ConnectUnixSocket(node.socket(), connection), 0);
  EXPECT_EQ(RunToEnd({E2E_CLIENT, node.socket(), "get", "64"}).exit_code, 0);
  EXPECT_THAT(node.Log(), HasSubstr("event=client_cut_off cause=too_many_connections"));
  idle.clear();
  EXPECT_TRUE(Eventually([&] { return node.rpc().Get(GemmKey(64)).ok(); }));
}

TEST(Neighbours, HalfSentRequestsCannotFillTheMemory) {
  const Node node;
  const size_t taken_mib = SendPartOfARequest(node.socket(), size_t{768} << 20) >> 20;
  EXPECT_THAT(taken_mib, ::testing::AllOf(::testing::Gt(256), ::testing::Lt(768)));
  node.Get(128);
}

}  // namespace
}  // namespace kiln::testing
