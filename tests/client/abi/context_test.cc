#include <sys/wait.h>
#include <unistd.h>

#include <barrier>
#include <filesystem>
#include <thread>
#include <vector>

#include "tests/client/abi/fixture.h"

namespace kiln::testing {
namespace {

// Runs `body` on that many new threads, which start together and have no context.
template <typename Body>
void OnThreads(int count, Body body) {
  std::barrier start(count);
  std::vector<std::jthread> threads(count);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      start.arrive_and_wait();
      body();
    });
  }
}

TEST(Contexts, ThreadsThatMissTogetherLoadEachCubinOnce) {
  const auto sweep = [](const Client& client) {
    for (int64_t m = 1; m <= 1024; m += 31) ASSERT_THAT(Layer{m}.Run(client), Succeeds());
  };
  const Client alone = Connect(SharedDaemon().socket());
  sweep(alone);
  const Client shared = Connect(SharedDaemon().socket());
  OnThreads(8, [&] { sweep(shared); });
  EXPECT_EQ(shared.Stats().module_loads, alone.Stats().module_loads);
}

TEST(Contexts, EachLoadsItsOwnModule) {
  const Client client = Connect(SharedDaemon().socket());
  OnThreads(2, [&] {
    const ScopedContext context;
    for (int i = 0; i < 100; ++i) ASSERT_THAT(Layer().Run(client), Succeeds());
  });
  EXPECT_EQ(client.Stats().module_loads, 2);
}

TEST(Contexts, ARecreatedContextLoadsAgainThoughItsHandleIsTheSame) {
  const Client client = Connect(SharedDaemon().socket());
  const auto run_in_new_context = [&] {
    const ScopedContext context;
    EXPECT_THAT(Layer().Run(client), Succeeds());
    return context.get();
  };
  EXPECT_EQ(run_in_new_context(), run_in_new_context());
  EXPECT_EQ(client.Stats().module_loads, 2);
}

TEST(Contexts, AThreadWithNoneTakesThatOfItsStream) {
  const Client client = Connect(SharedDaemon().socket());
  const ScopedContext context;
  CUstream stream = nullptr;
  ASSERT_EQ(cuStreamCreate(&stream, 0), CUDA_SUCCESS);
  LaunchOptions options;
  options.stream = stream;
  OnThreads(1, [&] {
    EXPECT_THAT(Layer().Run(client, options), Succeeds());
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    EXPECT_EQ(current, context.get());
  });
}

TEST(Contexts, AThreadWithNoneOtherwiseTakesTheDeviceOfItsOperands) {
  const ScopedVariable gpus("KILN_FAKE_GPUS", "4");
  const Client client = Connect(SharedDaemon().socket());
  FakeDriverPlace(Layer().a.data, 3);
  OnThreads(1, [&] {
    EXPECT_THAT(Layer().Run(client), Succeeds());
    CUdevice device = 0;
    cuCtxGetDevice(&device);
    EXPECT_EQ(device, 3);
  });
  FakeDriverPlace(nullptr, 0);
}

TEST(Contexts, DestroyingAClientUnloadsFromLiveContextsOnly) {
  const uint64_t unloads = fake::Counts().module_unloads;
  const ScopedContext current;
  {
    const Client client = Connect(SharedDaemon().socket());
    ASSERT_THAT(Layer().Run(client), Succeeds());
    OnThreads(1, [&] { EXPECT_THAT(Layer().Run(client), Succeeds()); });  // The primary context.
    const ScopedContext destroyed_first;
    ASSERT_THAT(Layer().Run(client), Succeeds());
  }
  EXPECT_EQ(fake::Counts().module_unloads, unloads + 2);
  CUcontext still_current = nullptr;
  cuCtxGetCurrent(&still_current);
  EXPECT_EQ(still_current, current.get());
}

void ExpectChildrenToLaunch(const Client& client) {
  std::vector<pid_t> children(8);
  for (pid_t& child : children) {
    child = fork();
    if (child == 0) _exit(Layer().Run(client));
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

TEST(Fork, CreatingAClientStartsNoThreadAndNoCuda) {
  const std::string socket = SharedDaemon().socket();
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const auto threads_before = threads();
  const uint64_t inits = fake::Counts().inits;
  const Client client = Connect(socket);
  EXPECT_EQ(fake::Counts().inits, inits);
  ASSERT_THAT(Layer().Run(client), Succeeds());
  EXPECT_LE(threads(), threads_before);
}

TEST(Fork, ChildrenWorkBeforeAndAfterACallInTheParent) {
  const Client client = Connect(SharedDaemon().socket());
  ExpectChildrenToLaunch(client);
  ASSERT_THAT(Layer().Run(client), Succeeds());
  ExpectChildrenToLaunch(client);
  EXPECT_THAT(Layer().Run(client), Succeeds());
}

}  // namespace
}  // namespace kiln::testing
