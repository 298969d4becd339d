// What one client can take from the others.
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

TEST(Neighbours, AProcessCannotHoldEveryThread) {
  Node node({.workers = 1});
  node.FreezeWorkers();
  const StalledClient flood(node.socket(), GemmKey(128), 8000);
  EXPECT_TRUE(Eventually([&] { return flood.CutOff(); }));
  EXPECT_EQ(RunToEnd({E2E_CLIENT, node.socket(), "get", "64"}).exit_code, 0);
  EXPECT_THAT(node.Log(), HasSubstr("event=client_cut_off cause=too_many_calls"));
}

}  // namespace
}  // namespace kiln::testing
