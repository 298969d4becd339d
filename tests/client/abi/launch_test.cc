#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/client/abi/fakes.h"

namespace {
thread_local uint64_t allocations = 0;
}  // namespace

// The library allocates only through `new`. A sanitizer's own must stay in place.
#ifndef KILN_SANITIZED
void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

namespace kiln::testing {
namespace {

TEST(Launch, AMissFetchesOnceAndIsCounted) {
  const Client client = Connect(SharedDaemon().socket());
  const uint64_t launches = fake::Counts().launches;
  for (int i = 0; i < 3; ++i) ASSERT_THAT(Layer().Run(client), Succeeds());
  EXPECT_EQ(fake::Counts().launches, launches + 3);
  EXPECT_EQ(fake::LastLaunch().carveout, 100);
  const ClientStats stats = client.Stats();
  EXPECT_EQ(stats.rpcs, 1);
  EXPECT_EQ(stats.module_loads, 1);
  EXPECT_EQ(stats.launch_misses, 1);
}

TEST(Launch, AfterPrepareNoMCallsLoadsOrAllocates) {
  const Client client = Connect(SharedDaemon().socket(), KILN_MISS_FAIL);
  const uint64_t at_start = allocations;
  client.Prepare(Layer::AsProblem(), 2048);
  client.Prepare(Layer::AsProblem(), 100);
  const uint64_t loads = fake::Counts().module_loads;
  const uint64_t when_prepared = allocations;
  int failures = 0;
  for (int64_t m = 0; m <= 2048; ++m) failures += Layer{m}.Run(client) != KILN_OK;
  EXPECT_EQ(allocations, when_prepared);
  EXPECT_EQ(failures, 0) << kiln_last_error();
  EXPECT_EQ(fake::Counts().module_loads, loads);
  EXPECT_EQ(client.Stats().rpcs, 1);
#ifndef KILN_SANITIZED
  EXPECT_GT(when_prepared, at_start) << "the count sees nothing of the library";
#else
  EXPECT_EQ(when_prepared, at_start);
#endif
}

TEST(Launch, AnySpellingPreparesTheTypedCall) {
  const Client client = Connect(SharedDaemon().socket(), KILN_MISS_FAIL);
  Problem problem = Layer::AsProblem();
  problem.dtype = "E4M3";
  client.Prepare(problem, 64);
  const Layer layer;
  EXPECT_THAT(layer.Run(client), Succeeds());
  EXPECT_NO_THROW(
      client.Launch(problem, 64, {&layer.a, &layer.a_scales, &layer.b, &layer.b_scales, &layer.d}));
}

TEST(Launch, UnderMissFailOnlyPreparingFetches) {
  const Client client = Connect(SharedDaemon().socket(), KILN_MISS_FAIL);
  EXPECT_THAT(Layer().Run(client),
              FailsWith(KILN_NOT_PREPARED, HasSubstr("m=64 of gemm fp8 nt bf16 n=256 k=256")));
  EXPECT_EQ(client.Stats().rpcs, 0);

  const uint64_t launches = fake::Counts().launches;
  LaunchOptions load_only;
  load_only.flags = KILN_LAUNCH_LOAD_ONLY;
  EXPECT_THAT(Layer().Run(client, load_only), Succeeds());
  EXPECT_EQ(fake::Counts().launches, launches);
  EXPECT_THAT(Layer().Run(client), Succeeds());
  EXPECT_EQ(client.Stats().launch_misses, 1);
}

TEST(Launch, APlanServesOnlyItsOwnSmCountAndInvariance) {
  const Client client = Connect(SharedDaemon().socket(), KILN_MISS_FAIL);
  LaunchOptions options;
  options.sm_count = 78;
  options.flags = KILN_LAUNCH_LOAD_ONLY;
  const Layer large{1 << 16};
  ASSERT_THAT(large.Run(client, options), Succeeds());
  options.flags = 0;
  ASSERT_THAT(large.Run(client, options), Succeeds());
  EXPECT_EQ(fake::LastLaunch().grid[0] % 78, 0);
  EXPECT_EQ(large.Run(client), KILN_NOT_PREPARED);
  options.flags = KILN_LAUNCH_BATCH_INVARIANT;
  EXPECT_EQ(large.Run(client, options), KILN_NOT_PREPARED);
}

TEST(Launch, PdlIsSwitchedAtRunTimeAndIgnoredBeforeHopper) {
  const Client client = Connect(SharedDaemon().socket());
  LaunchOptions pdl;
  pdl.flags = KILN_LAUNCH_PDL;
  const auto launched_with_pdl = [&](const LaunchOptions& options) {
    EXPECT_THAT(Layer().Run(client, options), Succeeds());
    return fake::LastLaunch().pdl != 0;
  };
  EXPECT_TRUE(launched_with_pdl(pdl));
  EXPECT_FALSE(launched_with_pdl({}));
  EXPECT_EQ(client.Stats().module_loads, 1);

  const ScopedVariable ada("KILN_FAKE_CAPABILITY", "89");
  const ScopedContext context;
  EXPECT_FALSE(launched_with_pdl(pdl));
}

TEST(Launch, AClusterThatTheContextCannotRunIsRefusedWithItsCure) {
  const ScopedVariable share("KILN_FAKE_LARGEST_CLUSTER", "1");
  const Client client = Connect(SharedDaemon().socket());
  Layer narrow{8};
  narrow.a = Dense(KILN_FP8_E4M3, {8, 8192});
  narrow.a_scales = Dense(KILN_FP32, {8, 64});
  narrow.b = Dense(KILN_FP8_E4M3, {Layer::kN, 8192});
  narrow.b_scales = Dense(KILN_FP32, {Layer::kN / 128, 64});
  EXPECT_THAT(narrow.Run(client), FailsWith(KILN_UNSUPPORTED, HasSubstr("set sm_count")));
  LaunchOptions one_sm;
  one_sm.sm_count = 1;
  EXPECT_THAT(narrow.Run(client, one_sm), Succeeds());
}

TEST(Launch, FlagsDecideWhatAMissFetches) {
  const Client client = Connect(SharedDaemon().socket());
  LaunchOptions no_fetch;
  no_fetch.flags = KILN_LAUNCH_NO_FETCH;
  LaunchOptions whole_plan;
  whole_plan.flags = KILN_LAUNCH_FETCH_PLAN;
  client.Announce(Layer::AsProblem());
  EXPECT_EQ(Layer().Run(client, no_fetch), KILN_NOT_PREPARED);
  EXPECT_EQ(client.Stats().launch_misses, 0);
  ASSERT_THAT(Layer().Run(client, whole_plan), Succeeds());
  EXPECT_THAT(Layer{100'000}.Run(client, no_fetch), Succeeds());
  EXPECT_EQ(client.Stats().rpcs, 2);
}

TEST(Launch, NoRowsIsSuccessWithNoLaunch) {
  Layer empty{0};
  empty.a.data = empty.a_scales.data = empty.d.data = nullptr;
  const uint64_t launches = fake::Counts().launches;
  EXPECT_THAT(empty.Run(Connect(SharedDaemon().socket())), Succeeds());
  EXPECT_EQ(fake::Counts().launches, launches);
}

TEST(Launch, ABadOperandIsRefusedByNameBeforeLaunch) {
  const Client client = Connect(SharedDaemon().socket());
  const uint64_t launches = fake::Counts().launches;
  const auto expect_refused = [&](const char* operand, void (*damage)(Layer&)) {
    Layer layer;
    damage(layer);
    EXPECT_THAT(layer.Run(client),
                FailsWith(KILN_INVALID_ARGUMENT,
                          ::testing::ContainsRegex(std::string("\\b") + operand + "\\b")));
  };
  expect_refused("a", [](Layer& layer) { layer.a.data = static_cast<char*>(layer.a.data) + 1; });
  expect_refused("a", [](Layer& layer) { layer.a.strides[0] = 257; });
  expect_refused("a_scales", [](Layer& layer) { layer.a_scales.shape[1] = 1; });
  expect_refused("b", [](Layer& layer) { layer.b.dtype = KILN_BF16; });
  expect_refused("b", [](Layer& layer) { layer.b.rank = 9; });
  expect_refused("d", [](Layer& layer) { layer.d.strides[1] = 2; });
  expect_refused("d", [](Layer& layer) { layer.d.shape[0] = 63; });
  expect_refused("d", [](Layer& layer) { layer.d.dtype = KILN_INT32; });
  EXPECT_EQ(fake::Counts().launches, launches);
}

TEST(Launch, AnUnsupportedGpuIsNamed) {
  const ScopedVariable volta("KILN_FAKE_CAPABILITY", "70");
  const ScopedContext context;
  EXPECT_NE(Layer().Run(Connect(SharedDaemon().socket())), KILN_OK);
  EXPECT_THAT(kiln_last_error(), HasSubstr("sm_70"));
}

TEST(Launch, ADriverTooOldForTheToolkitGetsBothVersions) {
  const ScopedVariable old("KILN_FAKE_DRIVER_VERSION", "11080");
  const Client client = Connect(SharedDaemon().socket());
  EXPECT_THAT(Layer().Run(client),
              FailsWith(KILN_UNSUPPORTED,
                        AllOf(HasSubstr("11.8"), ::testing::ContainsRegex("1[2-9]\\.[0-9]"))));
  EXPECT_EQ(client.Stats().rpcs, 1);
}

TEST(Launch, AFailedLoadIsNotRemembered) {
  const Client client = Connect(SharedDaemon().socket());
  FakeDriverFailNextLoad(CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_THAT(Layer().Run(client), FailsWith(KILN_CUDA_ERROR, HasSubstr("OUT_OF_MEMORY")));
  EXPECT_THAT(Layer().Run(client), Succeeds());
}

TEST(Launch, TheEnvironmentGivesTheSocketAndAForcedTile) {
  const ScopedVariable socket("KILN_SOCKET", SharedDaemon().socket());
  EXPECT_THAT(Layer().Run(Client()), Succeeds());
  const ScopedVariable tile("KILN_FORCE_TILE", "3x5x7");
  EXPECT_THAT(Layer().Run(Client()), FailsWith(KILN_INVALID_ARGUMENT, HasSubstr("3x5x7")));
}

}  // namespace
}  // namespace kiln::testing
