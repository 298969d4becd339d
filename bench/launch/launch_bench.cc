// Host time of a warm kiln_fp8_gemm against a bare cuLaunchKernelEx of the same kernel with the
// same parameters. Needs a GPU, and a daemon at $KILN_SOCKET.
//
// The bare launch is read back from a captured graph, so it is exactly what Kiln launches. They
// take turns in a random order, in batches too short to fill the launch queue; each figure is a
// median. Kiln reuses the tensor map of an unchanged operand, so it is timed with none and all
// changing.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <random>
#include <vector>

#include "base/statistics.h"
#include "tests/client/gpu/known_gemm.h"

namespace kiln::testing {
namespace {

constexpr int kBatches = 101;
constexpr int kLaunchesPerBatch = 100;

class BareLaunch {
 public:
  BareLaunch(CUgraph one_kernel, CUstream stream) {
    CUgraphNode node = nullptr;
    size_t count = 1;
    KILN_CU(cuGraphGetNodes, one_kernel, &node, &count);
    KILN_CU(cuGraphKernelNodeGetParams, node, &kernel_);
    KILN_CU(cuGraphKernelNodeGetAttribute, node, cluster_.id, &cluster_.value);
    config_ = {kernel_.gridDimX,
               kernel_.gridDimY,
               kernel_.gridDimZ,
               kernel_.blockDimX,
               kernel_.blockDimY,
               kernel_.blockDimZ,
               kernel_.sharedMemBytes,
               stream,
               &cluster_,
               cluster_.value.clusterDim.x > 1 ? 1U : 0U};
  }
  BareLaunch(const BareLaunch&) = delete;
  BareLaunch& operator=(const BareLaunch&) = delete;

  void operator()() const {
    CheckCu("cuLaunchKernelEx", launch_(&config_, kernel_.func, kernel_.kernelParams, nullptr));
  }

 private:
  decltype(&cuLaunchKernelEx) launch_ =
      DriverFunction<decltype(cuLaunchKernelEx)>("cuLaunchKernelEx");
  CUDA_KERNEL_NODE_PARAMS kernel_{};
  CUlaunchAttribute cluster_ = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  CUlaunchConfig config_{};
};

template <typename Launch>
double MicrosecondsPerLaunch(CUstream stream, const Launch& launch) {
  KILN_CU(cuStreamSynchronize, stream);
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kLaunchesPerBatch; ++i) launch();
  const std::chrono::duration<double, std::micro> elapsed =
      std::chrono::steady_clock::now() - start;
  return elapsed.count() / kLaunchesPerBatch;
}

void Measure(const ScopedContext& context, const Client& client, int m, int n, int k) {
  const KnownGemm gemm(context, m, n, k);
  const auto through_kiln = [&] { ThrowIfError(gemm.Launch(client)); };
  const auto only_look_up = [&] { ThrowIfError(gemm.Launch(client, KILN_LAUNCH_LOAD_ONLY)); };
  const KnownGemm other(context, m, n, k);
  int turn = 0;
  const auto on_new_buffers = [&] {
    ThrowIfError((++turn % 2 == 0 ? gemm : other).Launch(client));
  };
  through_kiln();
  if (!gemm.TakeRightAnswer()) throw std::runtime_error("Kiln's launch gave a wrong answer");
  const BareLaunch bare(context.Capture(through_kiln), context.stream());
  bare();
  if (!gemm.TakeRightAnswer()) throw std::runtime_error("the bare launch gave a wrong answer");

  std::vector<double> bare_times;
  std::vector<double> kiln_times;
  std::vector<double> new_buffer_times;
  std::vector<double> look_up_times;
  const auto batch_of = [&](const auto& launch, std::vector<double>& times) {
    return [&] { times.push_back(MicrosecondsPerLaunch(context.stream(), launch)); };
  };
  std::array<std::function<void()>, 4> batches = {
      batch_of(bare, bare_times), batch_of(through_kiln, kiln_times),
      batch_of(on_new_buffers, new_buffer_times), batch_of(only_look_up, look_up_times)};
  std::mt19937 random(m);
  for (int round = 0; round < kBatches; ++round) {
    std::shuffle(batches.begin(), batches.end(), random);
    for (const auto& batch : batches) batch();
  }
  const double bare_time = Median(bare_times);
  std::printf("| %d×%d×%d | %.2f |", m, n, k, bare_time);
  for (const double time : {Median(kiln_times), Median(new_buffer_times)}) {
    std::printf(" %.2f (%.2f×) |", time, time / bare_time);
  }
  std::printf(" %.2f |\n", Median(look_up_times));
}

void MeasureAll() {
  const ScopedContext context;
  const Client client;
  std::array<char, 256> gpu{};
  KILN_CU(cuDeviceGetName, gpu.data(), gpu.size(), 0);
  std::printf("Microseconds of host time for each launch, on %s\n\n", gpu.data());
  std::puts("| M×N×K | Bare | Kiln, same buffers | Kiln, new buffers | Look-up and checks |");
  std::puts("|---|---|---|---|---|");
  Measure(context, client, 1, 512, 7168);
  Measure(context, client, 64, 4096, 7168);
  Measure(context, client, 128, 7168, 2048);
  Measure(context, client, 4096, 4096, 512);
}

}  // namespace
}  // namespace kiln::testing

int main() {
  try {
    kiln::testing::MeasureAll();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "launch_bench: %s\n", error.what());
    return 1;
  }
}
