// Callers built against other versions of the header, and callers who get it wrong.

#include <cstddef>

#include "tests/client/abi/fakes.h"

namespace kiln::testing {
namespace {

// Released layouts may only grow at the end.
static_assert(sizeof(kiln_tensor) == 80 && offsetof(kiln_tensor, strides) == 48);
static_assert(offsetof(kiln_client_options, miss_policy) == 36);
static_assert(offsetof(kiln_client_options, start_daemon_context) == 48);
static_assert(offsetof(kiln_client_stats, launch_misses) == 24);
static_assert(offsetof(kiln_problem, n) == 48 && offsetof(kiln_problem, accumulate) == 72);
static_assert(offsetof(kiln_launch_options, sm_count) == 20);

kiln_status CreateAndDestroy(const kiln_client_options* options) {
  kiln_client* client = nullptr;
  const kiln_status status = kiln_client_create(options, &client);
  kiln_client_destroy(client);
  return status;
}

TEST(Structs, AnOlderOneIsReadOnlyAsFarAsItGoes) {
  ClientOptions options;
  options.timeout_ms = -1;
  EXPECT_THAT(CreateAndDestroy(&options),
              FailsWith(KILN_INVALID_ARGUMENT, HasSubstr("timeout_ms")));
  options.struct_size = offsetof(kiln_client_options, timeout_ms);
  EXPECT_THAT(CreateAndDestroy(&options), Succeeds());

  kiln_client_stats stats = {offsetof(kiln_client_stats, module_loads), 7, 7};
  EXPECT_THAT(kiln_client_get_stats(Client().get(), &stats), Succeeds());
  EXPECT_EQ(stats.rpcs, 0);
  EXPECT_EQ(stats.module_loads, 7);
}

TEST(Structs, ANewerOneIsRefusedOnlyIfItAsksForSomethingNew) {
  struct {
    kiln_client_options known = {.struct_size = sizeof(known) + sizeof(int64_t)};
    int64_t added = 0;
  } newer;
  EXPECT_THAT(CreateAndDestroy(&newer.known), Succeeds());
  newer.added = 1;
  EXPECT_EQ(CreateAndDestroy(&newer.known), KILN_UNSUPPORTED);

  LaunchOptions launch;
  launch.flags = 1U << 20;
  EXPECT_THAT(Layer().Run(Client(), launch), FailsWith(KILN_UNSUPPORTED, HasSubstr("flags")));
}

TEST(Structs, MistakesAreNamed) {
  const Client client;
  const kiln_client_options unsized = {};
  const kiln_tensor x = Dense(KILN_BF16, {8, 8});
  const Problem problem = Layer::AsProblem();
  const auto refused = [](const char* text) {
    return FailsWith(KILN_INVALID_ARGUMENT, HasSubstr(text));
  };
  EXPECT_THAT(CreateAndDestroy(nullptr), Succeeds());
  EXPECT_THAT(CreateAndDestroy(&unsized), refused("options.struct_size"));
  EXPECT_THAT(kiln_prepare(nullptr, &problem, 0, nullptr), refused("client is null"));
  EXPECT_THAT(kiln_prepare(client.get(), nullptr, 0, nullptr), refused("problem is null"));
  EXPECT_THAT(kiln_prepare(client.get(), &problem, -1, nullptr), refused("max_m"));
  EXPECT_THAT(kiln_bf16_gemm(client.get(), &x, nullptr, nullptr, &x, nullptr),
              refused("b is missing"));
  EXPECT_THAT(kiln_bf16_grouped_gemm(client.get(), &x, &x, &x, &x, {}, 0, nullptr),
              refused("layout"));
  EXPECT_THROW(client.Prepare(problem, -1), Error);
}

}  // namespace
}  // namespace kiln::testing
