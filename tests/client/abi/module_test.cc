#include "kiln/module.hpp"

#include <cstring>

#include "tests/client/abi/fakes.h"

namespace kiln::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::ThrowsMessage;

Source FillSource() {
  return {.text = R"(
            #include "scale.cuh"
            template <typename T>
            __global__ void fill(T* out, T value, int n) {
              if (threadIdx.x < n) out[threadIdx.x] = value * kScale;
            })",
          .kernels = {"fill<float>", "fill<double>"},
          .defines = {"SCALE=3"},
          .options = {"--use_fast_math"},
          .headers = {{"scale.cuh", "constexpr int kScale = SCALE;"}}};
}

template <typename Value>
Value ParameterAt(size_t offset) {
  Value value;
  std::memcpy(&value, fake::LastLaunch().parameters + offset, sizeof(value));
  return value;
}

TEST(Module, LaunchesAnInstantiationWithItsArguments) {
  const Client client = Connect(SharedDaemon().socket(), KILN_MISS_FAIL);
  const Kernel kernel = Module(client, FillSource()).Find("fill<double>");
  double out = 0;
  kernel.Launch({.grid = {4, 6},
                 .block = {128},
                 .cluster = {2, 3},
                 .shared_bytes = 200'000,
                 .stream = &out,
                 .flags = KILN_LAUNCH_PDL},
                &out, 2.5, 7);
  const FakeLaunch launch = fake::LastLaunch();
  EXPECT_STREQ(launch.entry, kernel.Info().lowered_name);
  EXPECT_THAT(launch.grid, ElementsAre(4, 6, 1));
  EXPECT_THAT(launch.block, ElementsAre(128, 1, 1));
  EXPECT_THAT(launch.cluster, ElementsAre(2, 3, 1));
  EXPECT_EQ(launch.shared_bytes, 200'000);
  EXPECT_EQ(launch.stream, &out);
  EXPECT_EQ(launch.pdl, 1);
  EXPECT_EQ(ParameterAt<double*>(0), &out);
  EXPECT_EQ(ParameterAt<double>(8), 2.5);
  EXPECT_EQ(ParameterAt<int>(16), 7);
  EXPECT_GT(kernel.Info().registers, 0);
}

TEST(Module, ChecksNamesAndArguments) {
  const Client client = Connect(SharedDaemon().socket());
  const Module module(client, FillSource());
  EXPECT_THAT([&] { module.Find(); }, ThrowsMessage<Error>(HasSubstr("fill<float>; fill<double>")));
  EXPECT_THAT([&] { module.Find("fil"); }, ThrowsMessage<Error>(HasSubstr("no kernel \"fil\"")));
  EXPECT_EQ(kiln_module_kernel_at(module.get(), 2), nullptr);

  const Kernel kernel = module.Find("fill<float>");
  EXPECT_EQ(kiln_module_kernel_at(module.get(), 0), kernel.get());
  const uint64_t launches = fake::Counts().launches;
  EXPECT_THAT([&] { kernel.Launch({{1}}, nullptr, 1.0F); },
              ThrowsMessage<Error>(HasSubstr("fill<float> takes 3 arguments, but got 2")));
  EXPECT_THAT([&] { kernel.Launch({{1}}, nullptr, 1.0, 1); },
              ThrowsMessage<Error>(HasSubstr("argument 2 of fill<float> must have 4 bytes")));
  kernel.Launch({.grid = {0}}, nullptr, 1.0F, 1);
  EXPECT_EQ(fake::Counts().launches, launches);
}

TEST(Module, ACompileErrorShowsTheUsersFileAndLine) {
  const Client client = Connect(SharedDaemon().socket());
  Sized<kiln_source> source;
  source.text = "\n__global__ void broken() { größe; }";
  source.file_name = "mine.cu";
  kiln_module* module = nullptr;
  EXPECT_THAT(kiln_compile(client.get(), &source, &module),
              FailsWith(KILN_COMPILE_FAILED, HasSubstr("mine.cu(2)")));
  EXPECT_EQ(module, nullptr);
}

TEST(Module, ASourceLargerThanHttp2sWindowArrivesWhole) {
  const Client client = Connect(SharedDaemon().socket());
  const Module module(client,
                      {std::string(500'000, '\n') + "extern \"C\" __global__ void last() {}"});
  EXPECT_STREQ(module.Find().Info().name, "last");
}

TEST(Module, AnotherContextLoadsItWithNoCallAsThePolicyAllows) {
  const Client client = Connect(SharedDaemon().socket(), KILN_MISS_FAIL);
  const Kernel kernel = Module(client, FillSource()).Find("fill<float>");
  const auto launch = [&](uint32_t flags) {
    kernel.Launch({.grid = {1}, .flags = flags}, nullptr, 1.0F, 1);
  };
  const ScopedContext second;
  EXPECT_THAT([&] { launch(0); }, ThrowsMessage<Error>(HasSubstr("prepare it first")));
  launch(KILN_LAUNCH_LOAD_ONLY);
  launch(0);
  EXPECT_EQ(client.Stats().rpcs, 1);
  EXPECT_EQ(client.Stats().module_loads, 2);

  const ScopedVariable ampere("KILN_FAKE_CAPABILITY", "80");
  const ScopedContext third;
  EXPECT_THAT([&] { launch(KILN_LAUNCH_LOAD_ONLY); },
              ThrowsMessage<Error>(HasSubstr("compiled for sm_90a, but this GPU is sm_80")));
}

TEST(Module, IsBuiltForAllOfItsGpusInstructions) {
  const Client client = Connect(SharedDaemon().socket());
  const ScopedVariable blackwell("KILN_FAKE_CAPABILITY", "100");
  const ScopedContext context;
  const Module module(
      client, {R"(__global__ void k() { asm volatile("tcgen05.fence::before_thread_sync;"); })"});
  EXPECT_STREQ(module.Info().arch, "sm_100a");
  EXPECT_STREQ(module.Info().compiler, "nvrtc");
}

TEST(Module, ATensorMapTakesItsAxesInTheTensorsOrder) {
  kiln_tensor tensor = Dense(KILN_FP32, {3, 100, 64});
  const kiln_tensor_map encoded = MakeTensorMap(tensor, {1, 8, 32}, 128);
  FakeTensorMap map;
  std::memcpy(&map, &encoded, sizeof(map));
  EXPECT_THAT(map.extents, ElementsAre(64, 100, 3, 0, 0));
  EXPECT_THAT(map.stride_bytes, ElementsAre(256, 25600, 0, 0));
  EXPECT_THAT(map.box, ElementsAre(32, 8, 1, 0, 0));
  EXPECT_THAT(
      [&] {
        MakeTensorMap(tensor, {1, 8, 32}, 48);
      },
      ThrowsMessage<Error>(HasSubstr("one of 0, 32, 64, 128")));
  tensor.strides[2] = 2;
  EXPECT_THAT(
      [&] {
        MakeTensorMap(tensor, {1, 8, 32});
      },
      ThrowsMessage<Error>(HasSubstr("must be contiguous")));
}

}  // namespace
}  // namespace kiln::testing
