// The socket's life: who removes it, and what clients meet between two daemons.
#include <filesystem>

#include "proto/restart.h"
#include "tests/e2e/node.h"

namespace kiln::testing {
namespace {

void HoldABackgroundCompile(Node& node) {
  node.FreezeWorkers();
  v1::GetPlanRequest request;
  *request.mutable_key() = GemmKey(4096);
  request.set_announce(true);
  Must(node.rpc().Call<v1::GetPlanResponse>("Kernels/GetPlan", request));
  ASSERT_TRUE(Eventually([&] { return node.Stats().running_compiles() == 1; }));
}

TEST(Socket, ADaemonMakesItsDeletedSocketAgain) {
  const Node node;
  const int pid = node.Stats().pid();
  std::filesystem::remove(node.socket());
  ASSERT_TRUE(Eventually([&] { return AcceptsConnections(node.socket()); }));
  EXPECT_EQ(node.Stats().pid(), pid);
}

TEST(Socket, ADaemonThatLostItsPathExitsAndLeavesTheNewOwnerAlone) {
  for (const auto& [idle_exit, exit_code] : {std::pair("0", 1), {"600", 0}}) {
    Node old({.flags = {"--idle-exit", idle_exit}});
    Node next;
    std::filesystem::rename(next.socket(), old.dir() / "moved");
    next.process().Signal(SIGSTOP);  // Or it would notice too.
    std::filesystem::rename(old.dir() / "moved", old.socket());
    EXPECT_EQ(old.process().Wait(), exit_code);
    EXPECT_TRUE(AcceptsConnections(old.socket()));
    EXPECT_FALSE(IsRestarting(old.socket()));
  }
}

TEST(Socket, AClientAndADaemonThatComeDuringADrainFindEachOther) {
  Node node({.workers = 1});
  node.FreezeWorkers();
  auto in_flight = node.GetLater(128);
  node.AwaitMisses(2);
  node.process().Signal(SIGTERM);
  ASSERT_TRUE(Eventually([&] { return IsRestarting(node.socket()); }));
  Process client({KILN_COMMAND, "stats", "--socket", node.socket()}, node.dir() / "client");
  Process next({KilndPath(), "--socket", node.socket(), "--state-dir", node.state_dir()},
               node.dir() / "next");
  // This outlasts the wait for a state directory's lock.
  EXPECT_FALSE(
      Eventually([&] { return !client.Running() || !next.Running(); }, std::chrono::seconds(1)));
  node.ThawWorkers();
  Must(in_flight.get());
  EXPECT_EQ(client.Wait(), 0);
  EXPECT_THAT(ReadFile(node.dir() / "client"), HasSubstr("pid " + std::to_string(next.pid())));
}

TEST(Socket, ANewClientWaitsAfterSigtermUntilTheNoticeLapses) {
  Node node;
  node.process().Signal(SIGTERM);
  node.process().Wait();
  const std::vector<std::string> stats = {KILN_COMMAND, "stats", "--socket", node.socket()};
  Process client(stats, node.dir() / "client");
  ASSERT_TRUE(Eventually([&] { return !ReadFile(node.dir() / "client").empty(); }));
  node.Start();
  EXPECT_EQ(client.Wait(), 0);

  node.process().Signal(SIGTERM);
  node.process().Wait();
  std::filesystem::last_write_time(
      RestartNoticePath(node.socket()),
      std::filesystem::file_time_type::clock::now() - kRestartPatience);
  const RunResult late = RunToEnd(stats);
  EXPECT_THAT(late, ExitsWith(1, "no daemon"));
  EXPECT_THAT(late.output, Not(HasSubstr("waiting")));
}

TEST(Socket, ADrainDoesNotWaitForPrewarming) {
  Node node({.flags = {"--drain-timeout", "3600"}, .workers = 1});
  HoldABackgroundCompile(node);
  auto prewarm =
      std::async(std::launch::async, [&] { return node.rpc().Prewarm(GemmKey(8), 8, 8); });
  node.AwaitMisses(2);
  EXPECT_EQ(node.Stop(), 0);
  EXPECT_THAT(prewarm.get(), FailsWith(StatusCode::kUnavailable, ""));
}

TEST(Socket, KilnStopEndsTheDaemonForGood) {
  Node node;
  const std::vector<std::string> stop = {KILN_COMMAND, "stop", "--socket", node.socket()};
  EXPECT_THAT(RunToEnd(stop), ExitsWith(0, "stopped 1 daemon"));
  EXPECT_EQ(node.process().Wait(), 0);
  EXPECT_FALSE(IsRestarting(node.socket()));
  EXPECT_THAT(RunToEnd(stop), ExitsWith(0, "stopped 0 daemons"));
}

TEST(Socket, AfterKilnStopACopyOfTheStoreIsWhole) {
  for (const bool is_compiling : {false, true}) {
    Node node({.workers = 1});
    node.Get(Node::kWarmN);
    if (is_compiling) HoldABackgroundCompile(node);
    Node copy({.start = false});
    std::filesystem::create_directory(copy.state_dir());
    ASSERT_THAT(RunToEnd({KILN_COMMAND, "stop", "--socket", node.socket()}), ExitsWith(0, ""));
    EXPECT_FALSE(std::filesystem::exists(node.socket()));
    std::filesystem::copy(node.state_dir() + "/store.db", copy.state_dir());
    copy.Start();
    EXPECT_EQ(copy.Stats().entries(), 1) << node.Log();
  }
}

TEST(Socket, TheRestartNoticeLastsAsLongAsTheDrain) {
  Node node({.flags = {"--drain-timeout", "3600"}, .workers = 1});
  node.FreezeWorkers();
  auto call = node.GetLater(128);
  node.AwaitMisses(2);
  node.process().Signal(SIGTERM);
  ASSERT_TRUE(Eventually([&] { return IsLeaving(node.socket()); }));
  std::filesystem::last_write_time(RestartNoticePath(node.socket()),
                                   std::chrono::file_clock::now() - 2 * kRestartPatience);
  EXPECT_TRUE(Eventually([&] { return IsLeaving(node.socket()); }));
  node.ThawWorkers();
  EXPECT_TRUE(call.get().ok());
}

TEST(Socket, TheCommandReachesAnyLegalPath) {
  const TempDir dir;
  const std::string socket = dir / "lr=1,tp=8 %41?#:\xff/s";
  const Process daemon({KilndPath(), "--socket", socket, "--state-dir", dir / "state"},
                       dir / "log");
  ASSERT_TRUE(Eventually([&] { return AcceptsConnections(socket); }));
  EXPECT_THAT(RunToEnd({KILN_COMMAND, "stats", "--socket", socket}), ExitsWith(0, "kilnd"));
}

}  // namespace
}  // namespace kiln::testing
