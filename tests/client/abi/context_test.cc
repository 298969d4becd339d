#include <filesystem>

#include "tests/client/abi/fakes.h"

namespace kiln::testing {
namespace {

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
  OnThreads(1, [&] {
    EXPECT_THAT(Layer().Run(client, context.OnStream()), Succeeds());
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
  const auto launches = [&] { return Layer().Run(client) == KILN_OK; };
  EXPECT_TRUE(HoldsInChildren(8, launches));
  ASSERT_THAT(Layer().Run(client), Succeeds());
  EXPECT_TRUE(HoldsInChildren(8, launches));
  EXPECT_THAT(Layer().Run(client), Succeeds());
}

}  // namespace
}  // namespace kiln::testing
