// The client when its daemon is missing, frozen, dead or restarting.

#include <csignal>
#include <future>

#include "tests/client/abi/fakes.h"

namespace kiln::testing {
namespace {

// Longer than CTest waits: a call that sat it out would fail the test.
constexpr int kForever = 3'600'000;

LaunchOptions AnotherPlan() {
  LaunchOptions options;
  options.sm_count = 131;
  return options;
}

TEST(Daemon, NoneAtThePathIsAnErrorAtOnce) {
  const TempDir dir;
  EXPECT_THAT(
      Layer().Run(Connect(dir / "absent.sock", KILN_MISS_WAIT, kForever)),
      FailsWith(KILN_UNAVAILABLE, AllOf(HasSubstr(dir / "absent.sock"), HasSubstr("start kilnd"))));
  EXPECT_THAT(Layer().Run(Connect(dir / std::string(200, 'x'), KILN_MISS_WAIT, kForever)),
              FailsWith(KILN_UNAVAILABLE, HasSubstr("at most 107 bytes")));
}

TEST(Daemon, TextThatItCannotReadIsNamedAsTheCause) {
  const Client client = Connect(SharedDaemon().socket());
  EXPECT_THAT([&] { client.Open("gemm", "n=128,k=128,dtype=fp\xe9"); },
              ::testing::ThrowsMessage<Error>(HasSubstr("not valid UTF-8")));
}

TEST(Daemon, ANewClientSoonGivesUpOnADeadOnesSocket) {
  TestDaemon daemon;
  daemon.Kill();
  EXPECT_EQ(Layer().Run(Connect(daemon.socket(), KILN_MISS_WAIT, kForever)), KILN_UNAVAILABLE);
}

TEST(Daemon, ANewClientWaitsOutARestart) {
  TestDaemon daemon;
  daemon.process().Signal(SIGTERM);
  daemon.process().Wait();
  auto miss = std::async(std::launch::async, [&] { return Layer().Run(Connect(daemon.socket())); });
  EXPECT_EQ(miss.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  daemon.Start();
  EXPECT_EQ(miss.get(), KILN_OK);
}

TEST(Daemon, AFrozenOneCostsTheDeadlineOrUnderMissFailNothing) {
  TestDaemon daemon;
  daemon.process().Signal(SIGSTOP);
  EXPECT_THAT(Layer().Run(Connect(daemon.socket(), KILN_MISS_WAIT, 100)),
              FailsWith(KILN_DEADLINE_EXCEEDED, HasSubstr("within 100 ms")));
  EXPECT_EQ(Layer().Run(Connect(daemon.socket(), KILN_MISS_FAIL, kForever)), KILN_NOT_PREPARED);
}

TEST(Daemon, LoadedKernelsOutliveItAndAMissRidesThroughItsRestart) {
  TestDaemon daemon;
  const Client client = Connect(daemon.socket());
  ASSERT_THAT(Layer().Run(client), Succeeds());

  // The call is cut off in flight, then finds a dead socket, then none, then the new daemon.
  daemon.process().Signal(SIGSTOP);
  auto miss = std::async(std::launch::async, [&] { return Layer().Run(client, AnotherPlan()); });
  ASSERT_TRUE(Eventually([&] { return client.Stats().rpcs == 2; }));
  daemon.Kill();
  EXPECT_THAT(Layer().Run(client), Succeeds());
  std::remove(daemon.socket().c_str());
  EXPECT_EQ(miss.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  daemon.Start();
  EXPECT_EQ(miss.get(), KILN_OK);
}

TEST(Daemon, TheCallerMayStartOne) {
  TestDaemon daemon({.start = false});
  const std::string socket = daemon.socket();
  ClientOptions options;
  options.socket = socket.c_str();
  options.start_daemon = [](void*) { return "not allowed here"; };
  EXPECT_THAT(Layer().Run(Client(options)), FailsWith(KILN_UNAVAILABLE, "not allowed here"));

  options.start_daemon_context = &daemon;
  options.start_daemon = [](void* context) -> const char* {
    static_cast<TestDaemon*>(context)->Start();
    return nullptr;
  };
  const Client client(options);
  EXPECT_THAT(Layer().Run(client), Succeeds());
  daemon.Stop();
  EXPECT_THAT(Layer().Run(client, AnotherPlan()), Succeeds());
}

}  // namespace
}  // namespace kiln::testing
