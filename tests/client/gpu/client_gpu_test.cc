// What the fake driver cannot show: real contexts, graphs and fork, and right answers.

#include <filesystem>

#include "kiln/module.hpp"
#include "tests/client/fixture.h"
#include "tests/client/gpu/known_gemm.h"

namespace kiln::testing {
namespace {

constexpr int kSkipped = 77;

int Attribute(CUdevice_attribute attribute) {
  int value = 0;
  KILN_CU(cuDeviceGetAttribute, &value, attribute, 0);
  return value;
}

bool HasHopperGpu() {
  KILN_CU(cuInit, 0);
  return Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9;
}

KnownGemm SmallGemm(const ScopedContext& context) { return {context, 65, 576, 512}; }

bool LaunchesRightly(const Client& client) {
  const ScopedContext context;
  const KnownGemm gemm = SmallGemm(context);
  EXPECT_THAT(gemm.Launch(client), Succeeds());
  return gemm.TakeRightAnswer();
}

void Replay(const ScopedContext& context, CUgraph graph) {
  CUgraphExec executable = nullptr;
  KILN_CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  KILN_CU(cuGraphLaunch, executable, context.stream());
}

// CUDA itself does not survive a fork, so this must run first, as suites named *DeathTest do.
TEST(GpuForkDeathTest, ChildrenOfAClientsCreatorLaunchAndLaterOnesAreToldWhyNot) {
  const Client client = Connect(SharedDaemon().socket());
  EXPECT_TRUE(HoldsInChildren(3, [&] { return LaunchesRightly(client); }));
  EXPECT_TRUE(LaunchesRightly(client));
  EXPECT_TRUE(HoldsInChildren(1, [&] {
    const Problem problem;
    const auto refused = FailsWith(KILN_CUDA_ERROR, HasSubstr("forked"));
    const kiln_status status = kiln_prepare(client.get(), &problem, 0, nullptr);
    EXPECT_THAT(status, refused);
    return ::testing::Value(status, refused);
  }));
}

TEST(GpuContexts, TwoThreadsAndARecreatedContextEachLoadOnce) {
  const Client client = Connect(SharedDaemon().socket());
  OnThreads(2, [&] {
    const ScopedContext context;
    const KnownGemm gemm = SmallGemm(context);
    for (int i = 0; i < 20; ++i) {
      ASSERT_THAT(gemm.Launch(client, KILN_LAUNCH_PDL), Succeeds());
      ASSERT_TRUE(gemm.TakeRightAnswer());
    }
  });
  EXPECT_TRUE(LaunchesRightly(client));
  EXPECT_TRUE(LaunchesRightly(client));
  EXPECT_EQ(client.Stats().module_loads, 4);
}

TEST(GpuContexts, AThreadWithNoneTakesThatOfItsStream) {
  const ScopedContext context;
  const Client client = Connect(SharedDaemon().socket());
  const KnownGemm gemm = SmallGemm(context);
  OnThreads(1, [&] { EXPECT_THAT(gemm.Launch(client), Succeeds()); });
  EXPECT_TRUE(gemm.TakeRightAnswer());
}

TEST(GpuContexts, AResetPrimaryContextLoadsAgain) {
  const Client client = Connect(SharedDaemon().socket());
  Problem problem;
  problem.n = 576;
  problem.k = 512;
  const auto loads_after_preparing = [&] {
    OnThreads(1,
              [&] { EXPECT_THAT(kiln_prepare(client.get(), &problem, 1, nullptr), Succeeds()); });
    return client.Stats().module_loads;
  };
  const uint64_t once = loads_after_preparing();
  EXPECT_EQ(loads_after_preparing(), once);
  KILN_CU(cuDevicePrimaryCtxReset, 0);
  EXPECT_EQ(loads_after_preparing(), 2 * once);
}

TEST(GpuGraphs, AColdKeyIsCapturedAndReplaysAfterTheDaemonIsKilled) {
  TestDaemon daemon;
  const ScopedContext context;
  const Client client = Connect(daemon.socket());
  const KnownGemm gemm = SmallGemm(context);
  CUgraph graph = context.Capture([&] {
    EXPECT_THAT(gemm.Launch(client), Succeeds());
    EXPECT_THAT(gemm.Launch(client, KILN_LAUNCH_PDL), Succeeds());
  });
  EXPECT_FALSE(gemm.TakeRightAnswer()) << "capturing ran the kernel";
  daemon.Kill();
  std::filesystem::remove_all(daemon.state_dir());
  Replay(context, graph);
  EXPECT_TRUE(gemm.TakeRightAnswer());
  EXPECT_THAT(gemm.Launch(client), Succeeds());
  EXPECT_TRUE(gemm.TakeRightAnswer());
}

TEST(GpuGraphs, ARefusedLaunchLeavesTheCaptureIntact) {
  const ScopedContext context;
  const Client client = Connect(SharedDaemon().socket(), KILN_MISS_FAIL);
  const Client lost = Connect(SharedDaemon().dir() / "absent.sock");
  const KnownGemm gemm = SmallGemm(context);
  ASSERT_THAT(gemm.Launch(client, KILN_LAUNCH_LOAD_ONLY), Succeeds());
  CUgraph graph = context.Capture([&] {
    EXPECT_EQ(gemm.Launch(client, KILN_LAUNCH_BATCH_INVARIANT), KILN_NOT_PREPARED);
    EXPECT_EQ(gemm.Launch(lost), KILN_UNAVAILABLE);
    EXPECT_THAT(gemm.Launch(client), Succeeds());
  });
  Replay(context, graph);
  EXPECT_TRUE(gemm.TakeRightAnswer());
}

TEST(GpuModule, AnOwnKernelGetsItsTensorMapClusterAndSharedMemory) {
  const ScopedContext context;
  const Client client = Connect(SharedDaemon().socket());
  // Block b stores 32 copies of value + its rank in the cluster into row b, through TMA.
  const Module module(client, {R"(
    struct alignas(64) TensorMap { char opaque[128]; };
    extern "C" __global__ void store(int value, const __grid_constant__ TensorMap map) {
      extern __shared__ __align__(128) int shared[];
      int* row = shared + 16384;
      int rank;
      asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
      row[threadIdx.x] = value + rank;
      asm volatile("fence.proxy.async;" ::: "memory");
      __syncthreads();
      if (threadIdx.x != 0) return;
      asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                   "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                   :: "l"(&map), "r"(0), "r"(blockIdx.x),
                      "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
    })"});
  const kiln_tensor rows =
      MakeTensor(context.Upload(std::vector<int>(size_t{4} * 32)), KILN_INT32, {4, 32});
  module.Find().Launch({.grid = {4},
                        .block = {32},
                        .cluster = {2},
                        .shared_bytes = 66'000,
                        .stream = context.stream()},
                       100, MakeTensorMap(rows, {1, 32}));
  const std::vector<int> output = context.Download<int>(rows.data, size_t{4} * 32);
  for (size_t i = 0; i < output.size(); ++i) ASSERT_EQ(output[i], 100 + i / 32 % 2) << i;
}

}  // namespace
}  // namespace kiln::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);
  // Asked in a child, so that this process has not used CUDA when the fork test starts.
  if (!kiln::testing::HoldsInChildren(1, kiln::testing::HasHopperGpu)) {
    std::cout << "skipped: these tests need a GPU of compute capability 9.0 or later\n";
    return kiln::testing::kSkipped;
  }
  return RUN_ALL_TESTS();
}
