// Times compiles through a private daemon, from request to reply. It needs no GPU. Run it from the
// root of the repository.
//
//   compile_bench cold [nvrtc nvrtc-no-pch nvcc]   each headline shape, against an empty kernel
//   compile_bench prewarm [WORKERS...]             every M to 16,384 of each headline (N, K)
//   compile_bench machine [PROCESSES...]           how bare NVRTC scales here, with no daemon
//   compile_bench pch [CUTLASS_INCLUDE]            further instantiations of the example kernels

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <future>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/statistics.h"
#include "client/tools/support/shapes_file.h"
#include "daemon/compiler/cores.h"
#include "daemon/compiler/toolkit.h"
#include "daemon/compiler/versions.h"
#include "daemon/compiler/worker/nvrtc.h"
#include "kiln/v1/sources.pb.h"
#include "tests/cli/registered_families.h"
#include "tests/support/rpc.h"
#include "tests/support/test_daemon.h"

namespace kiln::bench {
namespace {

using Words = std::vector<std::string>;

template <typename T>
T Checked(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

void Require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

int Count(const std::string& word) {
  int count = 0;
  Require(absl::SimpleAtoi(word, &count) && count > 0, "a count must be a positive number");
  return count;
}

template <typename Work>
double Milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

std::vector<v1::RequestKey> HeadlineKeys() {
  const std::string path = "examples/headline.csv";
  std::vector<v1::RequestKey> keys;
  for (const tools::Request& request :
       Checked(tools::ReadShapesFile(path, testing::RegisteredFamilies(), {}))) {
    keys.push_back(request.KeyAt(request.m.first));
  }
  return keys;
}

// This is the yardstick, a warm NVRTC in this process, with default options but for its own cache.
class EmptyKernel {
 public:
  EmptyKernel() : nvrtc_(Checked(compiler::Nvrtc::Load(compiler::FindToolkit("").nvrtc_library))) {
    program_.set_name("empty.cu");
    program_.set_source("extern \"C\" __global__ void empty() {}");
    program_.add_options("--gpu-architecture=sm_90a");
    if (nvrtc_->version() >= compiler::kFirstWithOwnCache) program_.add_options("--no-cache");
    Time();
  }

  double Time() const {
    return Milliseconds(
        [&] { Require(!nvrtc_->Compile(program_).cubin().empty(), "no empty kernel"); });
  }

 private:
  std::unique_ptr<compiler::Nvrtc> nvrtc_;
  compiler::wire::NvrtcProgram program_;
};

// Each back end has a new daemon, so its first shape also pays for the worker and the PCH. The
// yardstick is taken between the requests, so that both see the same machine.
void Cold(const Words& backends) {
  const EmptyKernel empty;
  std::vector<std::unique_ptr<testing::TestDaemon>> daemons(backends.size());
  for (auto& daemon : daemons) daemon = std::make_unique<testing::TestDaemon>();
  absl::PrintF("| M x N x K | %s |\n", absl::StrJoin(backends, " (ms) | ") + " (ms)");

  std::vector<std::vector<double>> times(backends.size());
  std::vector<double> yardstick;
  for (v1::RequestKey key : HeadlineKeys()) {
    std::string row =
        absl::StrFormat("| %dx%dx%d |", key.shape().m(), key.shape().n(), key.shape().k());
    for (size_t i = 0; i < backends.size(); ++i) {
      const testing::Rpc rpc(daemons[i]->socket());
      Checked(rpc.EvictAll());  // Two shapes may share a cubin.
      key.set_compiler(backends[i]);
      yardstick.push_back(empty.Time());
      times[i].push_back(
          Milliseconds([&] { Require(!Checked(rpc.Get(key)).cache_hit(), "a cold request hit"); }));
      absl::StrAppendFormat(&row, " %.0f |", times[i].back());
    }
    absl::PrintF("%s\n", row);
  }
  absl::PrintF("\nEmpty kernel: %.1f ms\n", Median(yardstick));
  for (size_t i = 0; i < backends.size(); ++i) {
    absl::PrintF("%s: median %.0f ms, %.1fx the empty kernel\n", backends[i], Median(times[i]),
                 Median(times[i]) / Median(yardstick));
  }
}

// "Busy" is the share of the workers' time spent compiling. Efficiency also counts how much they
// slow each other, and is against the run with one worker, if that came first.
void Prewarm(const Words& worker_counts) {
  constexpr int64_t kLastM = 16384;
  double serial_ms = 0;
  for (const std::string& count : worker_counts) {
    const int workers = Count(count);
    const testing::TestDaemon daemon({.workers = workers});
    const testing::Rpc rpc(daemon.socket());
    const std::vector<v1::RequestKey> keys = HeadlineKeys();
    const double ms = Milliseconds([&] {
      std::set<std::pair<int64_t, int64_t>> asked;
      std::vector<std::future<void>> calls;
      for (const v1::RequestKey& key : keys) {
        if (!asked.emplace(key.shape().n(), key.shape().k()).second) continue;
        calls.push_back(
            std::async(std::launch::async, [&] { Checked(rpc.Prewarm(key, 1, kLastM)); }));
      }
      for (auto& call : calls) call.get();
    });
    const v1::StatsResponse stats = rpc.Stats();
    const double compile_ms = static_cast<double>(stats.compile_microseconds()) / 1e3;
    if (workers == 1) serial_ms = ms;
    absl::PrintF("%d workers: %d cubins in %.2f s, %.0f ms each, %.0f%% busy", workers,
                 stats.compiles(), ms / 1e3, compile_ms / static_cast<double>(stats.compiles()),
                 100 * compile_ms / (workers * ms));
    if (serial_ms > 0) absl::PrintF(", %.0f%% efficient", 100 * serial_ms / (workers * ms));
    absl::PrintF("\n");
  }
}

// This is an estimate of what the machine allows Prewarm: virtual cores often share a real one.
void Machine(const Words& process_counts) {
  constexpr int kCompiles = 30;
  const EmptyKernel empty;
  const auto run = [&](int processes) {
    return Milliseconds([&] {
      for (int i = 0; i < processes; ++i) {
        if (fork() != 0) continue;
        for (int compile = 0; compile < kCompiles; ++compile) empty.Time();
        _exit(0);
      }
      for (int i = 0, status = 0; i < processes; ++i) {
        Require(wait(&status) > 0 && status == 0, "a compiling process failed");
      }
    });
  };
  const double alone_ms = run(1);
  for (const std::string& count : process_counts) {
    absl::PrintF("%s processes: %.0f%% efficient\n", count, 100 * alone_ms / run(Count(count)));
  }
}

// The first instantiation builds the PCH, and the rest are the further ones.
void ComparePch(const testing::Rpc& rpc, const std::string& file, const Words& libraries,
                const Words& kernels) {
  v1::CompileRequest request;
  request.set_source(Checked(ReadFile("examples/kernels/" + file)));
  request.mutable_libraries()->Add(libraries.begin(), libraries.end());
  const auto compile = [&](const std::string& kernel, const char* backend, v1::Artifact& artifact) {
    request.set_compiler(backend);
    request.clear_kernels();
    request.add_kernels(kernel);
    return Milliseconds([&] {
      artifact = Checked(rpc.Call<v1::CompileResponse>("Sources/Compile", request)).artifact();
    });
  };
  v1::Artifact with;
  v1::Artifact without;
  const double first = compile(kernels[0], "nvrtc", with);
  std::vector<double> with_ms;
  std::vector<double> without_ms;
  std::vector<double> hit_ms;
  for (size_t i = 1; i < kernels.size(); ++i) {
    with_ms.push_back(compile(kernels[i], "nvrtc", with));
    without_ms.push_back(compile(kernels[i], "nvrtc-no-pch", without));
    Require(with.metadata().used_pch() && !with.cache_hit(), "the PCH was not used");
    Require(with.cubin() == without.cubin(), "the PCH changed the code");
    hit_ms.push_back(compile(kernels[i], "nvrtc", with));
  }
  absl::PrintF("| %s | %.0f | %.0f | %.0f | %.1fx | %.0f | %.1f |\n", file, first, Median(with_ms),
               Median(without_ms), Median(without_ms) / Median(with_ms),
               compile(kernels[0], "nvcc", without), Median(hit_ms));
}

void Pch(const Words& cutlass) {
  testing::DaemonOptions options{.flags = {"--user-sources=unconfined"}};
  if (!cutlass.empty()) options.flags.push_back("--library=cutlass=" + cutlass[0]);
  const testing::TestDaemon daemon(options);
  const testing::Rpc rpc(daemon.socket());
  absl::PrintF("| Source | First (ms) | With PCH | Without | Gain | NVCC | Cache hit |\n");
  ComparePch(rpc, "row_sums.cu", {},
             {"row_sums<float, 128>", "row_sums<float, 256>", "row_sums<int, 512>",
              "row_sums<double, 64>"});
  if (cutlass.empty()) return;
  ComparePch(rpc, "bias_gelu.cu", {"cutlass"},
             {"bias_gelu<float, 4>", "bias_gelu<cutlass::half_t, 8>",
              "bias_gelu<cutlass::bfloat16_t, 4>", "bias_gelu<cutlass::float_e4m3_t, 8>"});
  // This one is mostly template instantiation, which no PCH holds.
  ComparePch(rpc, "cute_gemm.cu", {"cutlass"}, {"cute_gemm<32, 32>", "cute_gemm<64, 64>"});
}

int Main(const std::string& mode, const Words& words) {
  const auto given_or = [&](const Words& usual) { return words.empty() ? usual : words; };
  if (mode == "cold") {
    Cold(given_or({"nvrtc", "nvrtc-no-pch", "nvcc"}));
  } else if (mode == "prewarm") {
    Prewarm(given_or({"1", std::to_string(compiler::AvailableCores())}));
  } else if (mode == "machine") {
    Machine(given_or({std::to_string(compiler::AvailableCores())}));
  } else if (mode == "pch") {
    Pch(words);
  } else {
    std::fputs(
        "usage: compile_bench cold [BACKEND...] | prewarm [WORKERS...] | machine [PROCESSES...] |\n"
        "                     pch [CUTLASS_INCLUDE]\n",
        stderr);
    return 2;
  }
  return 0;
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    return kiln::bench::Main(argc > 1 ? argv[1] : "", {argv + std::min(argc, 2), argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "compile_bench: %s\n", error.what());
    return 1;
  }
}
