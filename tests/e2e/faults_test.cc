#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "cache/bundle.h"
#include "tests/e2e/node.h"
#include "tests/support/sample_artifact.h"
#include "tests/support/swappable_toolkit.h"

namespace kiln::testing {
namespace {

std::vector<std::future<absl::StatusOr<v1::Artifact>>> SevenWaiters(Node& node, int64_t n) {
  const int64_t misses = node.Stats().misses();
  std::vector<std::future<absl::StatusOr<v1::Artifact>>> waiters(7);
  for (auto& waiter : waiters) waiter = node.GetLater(n);
  node.AwaitMisses(misses + 7);
  return waiters;
}

TEST(Faults, KillingTheFirstRequesterCostsTheWaitersNothing) {
  Node node({.workers = 1});
  node.FreezeWorkers();
  Process first({E2E_CLIENT, node.socket(), "get", "128"}, node.dir() / "first");
  node.AwaitMisses(2);
  auto waiters = SevenWaiters(node, 128);
  first.Signal(SIGKILL);
  first.Wait();
  node.ThawWorkers();
  for (auto& waiter : waiters) Must(waiter.get());
  EXPECT_EQ(node.Stats().compiles(), 2);
}

TEST(Faults, KillingTheWorkerGivesTheKernelOrATypedErrorAndThenTheKernel) {
  Node node({.workers = 1});
  node.FreezeWorkers();
  auto waiters = SevenWaiters(node, 128);
  kill(node.process().Descendants().back(), SIGKILL);
  node.ThawWorkers();
  for (auto& waiter : waiters) {
    EXPECT_THAT(waiter.get().status().code(),
                ::testing::AnyOf(StatusCode::kOk, StatusCode::kAborted));
  }
  node.Get(128);
  EXPECT_EQ(node.Stats().compiles(), 2);
}

TEST(Faults, ACompileTimeoutIsAbortedAndNotRemembered) {
  const Node node({.flags = {"--compile-timeout", "0.001"}});
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(node.rpc().Get(GemmKey(128)), FailsWith(StatusCode::kAborted, ""));
  }
  EXPECT_EQ(node.Stats().compile_failures(), 2);
}

TEST(Faults, ReadinessFollowsWhetherATrivialKernelCompiles) {
  const Node broken({.flags = {"--compile-timeout", "0.000001"}});
  EXPECT_FALSE(broken.rpc().Get(GemmKey(128)).ok());
  EXPECT_TRUE(Eventually([&] { return !broken.Serving(); }));
  EXPECT_THAT(broken.Stats().problems(), ::testing::Contains(HasSubstr("time limit")));
  EXPECT_THAT(RunToEnd({KILN_COMMAND, "doctor", "--socket", broken.socket()}),
              ExitsWith(1, "2 checks failed"));

  const Node sound;
  const auto probe = [&](const std::string& arch) {
    v1::StatsRequest request;
    request.set_probe_arch(arch);
    return Must(sound.rpc().Call<v1::StatsResponse>("Admin/Stats", request)).probe_failure();
  };
  EXPECT_EQ(probe("sm_90a"), "");
  EXPECT_THAT(probe("sm_11"), HasSubstr("cannot compile for sm_11"));
  EXPECT_THAT(probe("sm_90 -I/"), HasSubstr("not a name"));
  EXPECT_TRUE(sound.Stats().ready());
  EXPECT_EQ(sound.Stats().entries(), 0);
}

TEST(Faults, ABundleDoesNotHideALostToolkitAndReadinessReturnsWithIt) {
  SwappableToolkit toolkit(NVRTC_LIBRARY);
  const Node node({.flags = {"--toolkit", toolkit.path()}});
  node.Get(128);
  const std::string bundle = Must(node.rpc().Export());
  Must(node.rpc().EvictAll());
  Must(node.rpc().Import(bundle));
  toolkit.Remove();
  EXPECT_FALSE(node.Stats().ready());
  toolkit.Swap();
  EXPECT_TRUE(Eventually([&] { return node.Stats().ready(); }));
  node.Get(256);
}

TEST(Faults, AFlippedBitOrATruncatedDatabaseIsSetAsideRecompiledAndCounted) {
  Node node;
  const std::string cubin = node.Get(128).cubin();
  const std::string path = node.state_dir() + "/store.db";
  for (const bool truncate : {false, true}) {
    node.Stop();
    std::string file = ReadFile(path);
    const size_t at = file.find(cubin.substr(0, 64));
    file.at(at) ^= 1;
    WriteFile(path, truncate ? file.substr(0, file.size() / 2) : file);
    node.Start();
    EXPECT_TRUE(node.Get(128).cubin() == cubin);
    EXPECT_TRUE(node.Get(128).cache_hit());
    EXPECT_EQ(node.Stats().repairs(), 1);
    EXPECT_EQ(node.Stats().compiles(), 1);
    EXPECT_TRUE(std::filesystem::exists(path + (truncate ? ".damaged" : ".damaged-record")));
  }
}

// A daemon whose state is on a small tmpfs that only it sees, of which `filled` is taken already.
DaemonOptions OnSmallDisk(const std::string& filled) {
  return {.command = {"unshare", "-rm", "sh", "-c",
                      R"(mkdir "$5" && mount -t tmpfs -o size=64m none "$5" &&
                         head -c "$0" /dev/zero > "$5/filler" && exec "$@")",
                      filled, KilndPath()}};
}

bool CanMountTmpfs() {
  const TempDir dir;
  return RunToEnd({"unshare", "-rm", "mount", "-t", "tmpfs", "none", dir.path()}).exit_code == 0;
}

// Returns the path of the file that fills it.
std::string FillSmallDisk(Node& node) {
  std::string filler =
      "/proc/" + std::to_string(node.process().pid()) + "/root" + node.state_dir() + "/filler";
  std::ofstream(filler) << std::string(64 << 20, 'x');
  return filler;
}

TEST(Faults, ADiskThatFillsCostsNoResultAndIsUsedAgainOnceFreed) {
  if (!CanMountTmpfs()) GTEST_SKIP() << "needs user and mount namespaces";
  Node node(OnSmallDisk("0"));
  node.Get(128);
  const std::string filler = FillSmallDisk(node);
  EXPECT_TRUE(node.Get(128).cache_hit());
  EXPECT_TRUE(node.Get(256).cubin() == node.Get(256).cubin());
  const v1::StatsResponse full = node.Stats();
  EXPECT_EQ(full.compiles(), 2);
  EXPECT_GT(full.store_errors(), 0);
  EXPECT_THAT(full.problems(), ::testing::Contains(HasSubstr("disk is full")));

  std::filesystem::remove(filler);
  node.Get(512);
  EXPECT_EQ(node.Stats().entries(), 2);
}

TEST(Faults, GcMakesRoomOnAFullDisk) {
  if (!CanMountTmpfs()) GTEST_SKIP() << "needs user and mount namespaces";
  Node node(OnSmallDisk("0"));
  // Far more than the reserve, so that eviction must return space as it goes.
  std::string bundle;
  cache::BundleWriter writer([&](absl::string_view bytes) {
    absl::StrAppend(&bundle, bytes);
    return absl::OkStatus();
  });
  for (int i = 0; i < 200; ++i)
    ASSERT_TRUE(writer.Add(SampleArtifact(absl::StrCat(i), 100'000)).ok());
  ASSERT_TRUE(writer.Finish().ok());
  Must(node.rpc().Import(bundle));

  FillSmallDisk(node);
  v1::RequestKey by_nvcc = GemmKey(128);
  by_nvcc.set_compiler("nvcc");
  EXPECT_THAT(node.rpc().Get(by_nvcc), FailsWith(StatusCode::kInternal, "disk is full"));
  EXPECT_EQ(Must(node.rpc().EvictAll()).evicted_entries(), 200);
  node.Get(128);
  EXPECT_EQ(node.Stats().entries(), 1);
}

TEST(Faults, ADiskThatIsFullAtTheStartGivesACacheInMemory) {
  if (!CanMountTmpfs()) GTEST_SKIP() << "needs user and mount namespaces";
  const Node node(OnSmallDisk("64M"));
  node.Get(128);
  EXPECT_TRUE(node.Get(128).cache_hit());
  EXPECT_THAT(node.Stats().problems(), ::testing::Contains(HasSubstr("in memory")));
}

TEST(Faults, ACgroupWithLittleMemoryGetsFewerAndSmallerCompiles) {
  if (!CanMountTmpfs()) GTEST_SKIP() << "needs user and mount namespaces";
  // Only the daemon sees these files, which give the limit in both cgroup versions.
  const Node node({.workers = 0,
                   .command = {"unshare", "-rm", "sh", "-c",
                               R"(mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup &&
                                  mkdir memory && echo "$0" > memory.max &&
                                  echo "$0" > memory/memory.limit_in_bytes && exec "$@")",
                               "2147483648", KilndPath()}});
  node.Get(128);
  EXPECT_THAT(node.Log(), HasSubstr("workers=1 compile_memory_mib=768"));
}

TEST(Faults, ASecondDaemonIsRefusedAndLeavesTheFirstAlone) {
  const Node node;
  EXPECT_THAT(RunKilnd(node.dir() / "other.sock", node.state_dir()),
              ExitsWith(1, "in use by another kilnd"));
  EXPECT_THAT(RunKilnd(node.socket(), node.dir() / "other"), ExitsWith(1, "is listening on"));
  EXPECT_TRUE(node.Serving());
}

TEST(Faults, AStateDirectoryOnNfsOrABadSocketPathIsRefusedWithTheCause) {
  const TempDir dir;
  EXPECT_THAT(RunKilnd(dir / "s", dir / "state", {},
                       {"LD_PRELOAD=" FAKE_NFS, "LD_LIBRARY_PATH=" FAKE_NFS_FOLDER}),
              ExitsWith(1, "is on NFS"));
  EXPECT_THAT(RunKilnd(dir / std::string(120, 's'), dir / "state"), ExitsWith(1, "1 to 107 bytes"));
  WriteFile(dir / "notes", "precious");
  EXPECT_THAT(RunKilnd(dir / "notes", dir / "state"), ExitsWith(1, "not a socket"));
  EXPECT_THAT(RunKilnd(dir / "s", dir / "notes"), ExitsWith(1, "state directory"));
  EXPECT_EQ(ReadFile(dir / "notes"), "precious");
}

}  // namespace
}  // namespace kiln::testing
