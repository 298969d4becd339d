#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <filesystem>
#include <set>

#include "base/unique_fd.h"
#include "tests/e2e/node.h"

namespace kiln::testing {
namespace {

// Plays systemd's end of NOTIFY_SOCKET.
class Notifications {
 public:
  explicit Notifications(const std::string& path)
      : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, path.size());
    EXPECT_EQ(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  }

  bool Await(const std::string& wanted) {
    return Eventually([&] {
      std::array<char, 4096> text{};
      return recv(socket_.get(), text.data(), text.size() - 1, MSG_DONTWAIT) > 0 &&
             text.data() == wanted;
    });
  }

 private:
  UniqueFd socket_;
};

std::string FetchMetrics(const Node& node) {
  const std::string log = node.Log();
  const std::string announcement = "address=127.0.0.1 port=";
  const int port = std::stoi(log.substr(log.rfind(announcement) + announcement.size()));
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const UniqueFd connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_EQ(connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  const std::string request = "GET /metrics HTTP/1.0\r\n\r\n";
  send(connection.get(), request.data(), request.size(), 0);
  std::string reply(1 << 16, '\0');
  reply.resize(recv(connection.get(), reply.data(), reply.size(), MSG_WAITALL));
  return reply;
}

TEST(Service, SystemdActivatesItAndHearsReadyWatchdogAndStopping) {
  const TempDir dir;
  Notifications notifications(dir / "notify");
  Process unit({"systemd-socket-activate", "--listen", dir / "kiln.sock", "--setenv",
                "NOTIFY_SOCKET=" + dir / "notify", "--setenv", "WATCHDOG_USEC=600000", KilndPath(),
                "--state-dir", dir / "state", "--socket", dir / "unused.sock"},
               dir / "log");
  ASSERT_TRUE(Eventually([&] { return AcceptsConnections(dir / "kiln.sock"); }));
  EXPECT_EQ(Rpc(dir / "kiln.sock").Stats().pid(), unit.pid());
  for (const char* message : {"READY=1", "WATCHDOG=1", "WATCHDOG=1"}) {
    EXPECT_TRUE(notifications.Await(message)) << message;
  }
  EXPECT_FALSE(std::filesystem::exists(dir / "unused.sock"));
  unit.Signal(SIGTERM);
  EXPECT_TRUE(notifications.Await("STOPPING=1"));
  EXPECT_EQ(unit.Wait(), 0);
  EXPECT_TRUE(std::filesystem::exists(dir / "kiln.sock")) << "it is systemd's";
}

TEST(Service, ADrainFinishesCallsInFlightAndTurnsNewOnesAway) {
  Node node({.workers = 1});
  node.FreezeWorkers();
  const Rpc connected = node.rpc();
  connected.Stats();
  auto in_flight = node.GetLater(128);
  node.AwaitMisses(2);
  node.process().Signal(SIGTERM);
  EXPECT_TRUE(
      Eventually([&] { return absl::IsUnavailable(connected.Explain(GemmKey(128)).status()); }));
  node.ThawWorkers();
  Must(in_flight.get());
  EXPECT_EQ(node.process().Wait(), 0);
  EXPECT_FALSE(std::filesystem::exists(node.socket()));
  node.Start();
  EXPECT_TRUE(node.Get(128).cache_hit());
}

TEST(Service, ADrainThatRunsOutOfTimeTellsItsCallersToRetry) {
  Node node({.flags = {"--drain-timeout", "0.1"}, .workers = 1});
  node.FreezeWorkers();
  auto in_flight = node.GetLater(128);
  node.AwaitMisses(2);
  EXPECT_EQ(node.Stop(), 0);
  EXPECT_THAT(in_flight.get(), FailsWith(StatusCode::kUnavailable, ""));
}

TEST(Service, IdleExitEndsAnUnusedDaemon) {
  const TempDir dir;
  EXPECT_THAT(RunKilnd(dir / "s", dir / "state"), ExitsWith(0, "event=stopping cause=idle"));
  EXPECT_FALSE(std::filesystem::exists(dir / "s"));
}

TEST(Service, MetricsAreOffUntilAskedForAndThenCount) {
  Node node;
  EXPECT_THAT(node.Log(), Not(HasSubstr("event=metrics")));
  node.options().flags = {"--metrics-port", "0"};
  node.Restart();
  v1::FetchOptions options;
  options.set_on_launch_path(true);
  v1::RequestKey key = GemmKey(128);
  key.set_force_tile("mma");  // So that nothing compiles in the background.
  for (int i = 0; i < 3; ++i) Must(node.rpc().Get(key, options));
  v1::ReportCallsRequest report;
  report.add_counts()->set_function("gemm");
  report.mutable_counts(0)->set_reason("no-kernel");
  report.mutable_counts(0)->set_calls(4);
  for (int i = 0; i < 2; ++i)
    Must(node.rpc().CallRaw("Kernels/ReportCalls", report.SerializeAsString()));
  Must(node.rpc().EvictAll());
  const std::string metrics = FetchMetrics(node);
  for (const char* line : {"hits_total 2", "misses_total 1", "compiles_total 1", "queue_depth 0",
                           "launch_path_misses_total 1", "launch_path_requests_total 3",
                           "evictions_total 1", "repairs_total 0", "pch_hits_total 0", "ready 1"}) {
    EXPECT_THAT(metrics, HasSubstr(std::string("\nkiln_") + line + "\n"));
  }
  EXPECT_THAT(metrics, HasSubstr(R"(calls_total{function="gemm",outcome="forwarded",)"
                                 R"(reason="no-kernel"} 8)"));
}

TEST(Service, AConfigFileAsPeopleSaveItYieldsToFlagsAndNamesItsMistakes) {
  Node node({.start = false});
  const std::string path = node.dir() / "kilnd.toml";
  WriteFile(path,
            "\xEF\xBB\xBFmax-cache-size = \"3M\"  # small\r\n\r\n# workers\r\nworkers = 7\r\n"
            "drain_timeout = 5\r\nbundle = []\r\n");
  node.options().flags = {"--config", path};
  node.Start();
  EXPECT_EQ(node.Stats().max_bytes(), 3 << 20);
  EXPECT_EQ(node.Stats().workers(), node.options().workers);

  const auto run = [&](const std::vector<std::string>& flags) {
    return RunKilnd(node.dir() / "s", node.dir() / "other", flags);
  };
  WriteFile(path, "max-cash-size = 1\n");
  EXPECT_THAT(run({"--config", path}), ExitsWith(2, "kilnd.toml: 'max-cash-size' is not a key"));
  WriteFile(path, "[cache]\nmax-cache-size = 1\n");
  EXPECT_THAT(run({"--config", path}), ExitsWith(2, "kilnd.toml: [cache]"));
  EXPECT_THAT(run({"--config", node.dir() / "absent"}), ExitsWith(2, "absent"));
  EXPECT_THAT(run({"--max-cache-size", "lots"}), ExitsWith(2, "--max-cache-size"));
  EXPECT_THAT(run({"--admin-group", "no such group"}), ExitsWith(2, "no such group"));
  EXPECT_THAT(run({"--remote", "unix://" + node.dir() / "r"}), ExitsWith(2, "--remote-key-file"));
}

TEST(Service, TheSocketsGroupMayAskAndOnlyAdminsMayChangeWhatOthersGet) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to act as other users";
  const Node node({.flags = {"--socket-group", "50001", "--admin-group", "50002"}});
  chmod(node.dir().path().c_str(), 0755);
  std::filesystem::copy_file(E2E_CLIENT, node.dir() / "client");
  const auto call = [&](const std::string& groups, const std::string& method) {
    return RunToEnd({"setpriv", "--reuid=50000", "--regid=50000", "--groups=" + groups,
                     node.dir() / "client", node.socket(), method})
        .output;
  };
  EXPECT_THAT(call("50003", "Admin/Stats"), HasSubstr("UNAVAILABLE"));
  for (const char* method : {"Admin/Stats", "Admin/List", "Calibration/ListProfiles"}) {
    EXPECT_THAT(call("50001", method), HasSubstr(" OK"));
  }
  for (const char* method :
       {"Admin/Gc", "Admin/Pin", "Admin/Verify", "Admin/Import", "Admin/Export", "Admin/Stop",
        "Calibration/ApplyProfiles", "Calibration/RemoveProfiles"}) {
    EXPECT_THAT(call("50001", method), HasSubstr("PERMISSION_DENIED"));
  }
  EXPECT_THAT(call("50001,50002", "Admin/Gc"), HasSubstr(" OK"));
}

TEST(Service, AProcessInAnotherContainerIsOneClientOnAllItsConnections) {
  const std::vector<std::string> container = {"unshare", "-rpf", "--mount-proc", "--kill-child"};
  std::vector<std::string> probe = container;
  probe.insert(probe.end(), {"sh", "-c", "printf '6.9\\n%s\\n' $(uname -r) | sort -VC"});
  if (RunToEnd(probe).exit_code != 0) GTEST_SKIP() << "needs PID namespaces and Linux 6.9";
  Node node({.flags = {"--toolkit", "/nonexistent"}, .command = container, .start = false});
  node.options().command.push_back(KilndPath());
  node.Start();
  v1::FetchOptions options;
  options.set_on_launch_path(true);
  std::set<std::string> clients;
  for (const Rpc& rpc : {node.rpc(), node.rpc()}) {
    EXPECT_FALSE(rpc.Get(GemmKey(128), options).ok());
    const std::string log = node.Log();
    const size_t field = log.rfind("client=");
    clients.insert(log.substr(field, log.find('\n', field) - field));
  }
  EXPECT_EQ(clients.size(), 1);
}

TEST(Service, AnyUserWithNoHomeCanRunItAndItWritesOnlyItsOwnDirectories) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to act as another user";
  Node node({.start = false});
  const TempDir elsewhere;
  for (const std::string& path : {node.dir().path(), elsewhere.path()}) chmod(path.c_str(), 0777);
  std::filesystem::copy_file(KilndPath(), node.dir() / "kilnd");
  node.options().command = {"env",
                            "--chdir=" + elsewhere.path(),
                            "setpriv",
                            "--reuid=50000",
                            "--regid=50000",
                            "--clear-groups",
                            node.dir() / "kilnd"};
  node.options().environment = {"HOME", "TMPDIR=" + elsewhere.path()};
  const auto untouched = std::filesystem::last_write_time(elsewhere.path());
  node.Start();
  if (!node.Serving()) GTEST_SKIP() << "other users cannot read the toolkit";
  v1::RequestKey key = GemmKey(128);
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    key.set_compiler(compiler);
    Must(node.rpc().Get(key));
  }
  EXPECT_TRUE(std::filesystem::last_write_time(elsewhere.path()) == untouched);
}

}  // namespace
}  // namespace kiln::testing
