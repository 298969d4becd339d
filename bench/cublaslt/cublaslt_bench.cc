// Times Kiln's dense kernels against cuBLASLt's in one run, after checking both.
//
//   KILN_SOCKET=... cublaslt_bench bench/cublaslt/shapes.csv

#include <cmath>
#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "bench/cublaslt/lt_gemm.h"
#include "client/tools/harness/gpu.h"
#include "client/tools/harness/reference.h"
#include "client/tools/harness/timing.h"
#include "client/tools/support/daemon.h"
#include "client/tools/support/key.h"
#include "client/tools/support/parallel.h"
#include "client/tools/support/shapes_file.h"
#include "client/tools/support/text.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::bench {
namespace {

// Microseconds a launch.
struct Times {
  double cublaslt;
  double kiln;
  double kiln_with_pdl;
};

// Has the daemon compile each row's kernel, and returns the normalised keys.
absl::StatusOr<std::vector<v1::RequestKey>> PrepareKeys(tools::Daemon& daemon,
                                                        const std::string& path,
                                                        const harness::GpuInfo& gpu) {
  v1::RequestKey target;
  target.set_arch(absl::StrCat("sm_", gpu.capability));
  target.set_sm_count(gpu.sm_count);
  target.set_gpu_model(gpu.model);
  KILN_ASSIGN_OR_RETURN(const tools::Families families, tools::ListFamilies(daemon));
  KILN_ASSIGN_OR_RETURN(const auto rows, tools::ReadShapesFile(path, families, target));
  std::vector<v1::RequestKey> keys(rows.size());
  const auto prepare = [&](size_t i) -> absl::Status {
    v1::GetKernelRequest request;
    *request.mutable_key() = rows[i].KeyAt(rows[i].m.last);
    KILN_ASSIGN_OR_RETURN(const auto kernel, daemon.Call<v1::GetKernelResponse>(request));
    keys[i] = kernel.key();
    return absl::OkStatus();
  };
  for (const absl::Status& status : tools::CallForEach(keys.size(), prepare))
    KILN_RETURN_IF_ERROR(status);
  return keys;
}

absl::Status CheckResult(absl::string_view who, const harness::Workload& workload,
                         harness::LaunchFunction launch) {
  KILN_ASSIGN_OR_RETURN(const harness::Accuracy accuracy,
                        harness::Reference(workload).Check([&] { return launch(0); }));
  const absl::Status verdict = accuracy.Verdict();
  return {verdict.code(), absl::StrCat(who, ": ", verdict.message())};
}

absl::StatusOr<Times> Compare(harness::Device& device, kiln_client* client, cublasLtHandle_t handle,
                              const v1::RequestKey& key) {
  KILN_ASSIGN_OR_RETURN(const LtGemm peer, LtGemm::Create(handle, device, client, key));
  KILN_ASSIGN_OR_RETURN(const auto workload, harness::Workload::Create(device, client, key));
  const auto cublaslt = [&](int copy) { return peer.Launch(copy); };
  const auto plain = [&](int copy) { return workload.Launch(client, copy, 0); };
  const auto with_pdl = [&](int copy) {
    return workload.Launch(client, copy, harness::kServingFlags);
  };
  KILN_RETURN_IF_ERROR(CheckResult("cuBLASLt", peer.workload(), cublaslt));
  KILN_RETURN_IF_ERROR(CheckResult("Kiln", workload, plain));
  KILN_RETURN_IF_ERROR(CheckResult("Kiln with PDL", workload, with_pdl));
  KILN_ASSIGN_OR_RETURN(const std::vector<double> times,
                        harness::Race(workload, {cublaslt, plain, with_pdl}));
  return Times{times[0], times[1], times[2]};
}

// By input type and M.
using Results = std::map<std::pair<std::string, int64_t>, std::vector<Times>>;

void PrintGeometricMeans(const Results& results) {
  std::vector<tools::Row> rows;
  for (const auto& [group, times] : results) {
    const auto speed_up = [&all = times](double Times::*kiln) {
      double logarithms = 0;
      for (const Times& one : all) logarithms += std::log(one.cublaslt / one.*kiln);
      return absl::StrFormat("%.3f", std::exp(logarithms / static_cast<double>(all.size())));
    };
    rows.push_back({group.first, absl::StrCat(group.second), absl::StrCat(times.size()),
                    speed_up(&Times::kiln), speed_up(&Times::kiln_with_pdl)});
  }
  std::cout << "\nKiln's speed over cuBLASLt's, geometric mean\n";
  tools::PrintTable({"dtype", "m", "shapes", "plain", "with PDL"}, rows);
}

absl::Status RunBenchmark(const std::string& path) {
  tools::Daemon daemon("", absl::Minutes(10));
  KILN_ASSIGN_OR_RETURN(const harness::GpuInfo gpu, harness::DescribeGpu());
  KILN_ASSIGN_OR_RETURN(const std::vector<v1::RequestKey> keys, PrepareKeys(daemon, path, gpu));
  KILN_ASSIGN_OR_RETURN(const auto device, harness::Device::Open());
  KILN_ASSIGN_OR_RETURN(const harness::OwnedClient client,
                        harness::CreateClient(daemon.socket(), keys.front()));
  cublasLtHandle_t handle = nullptr;
  if (cublasLtCreate(&handle) != CUBLAS_STATUS_SUCCESS)
    return absl::InternalError("cannot start cuBLASLt");

  std::vector<tools::Row> rows;
  std::vector<std::string> errors;
  Results results;
  for (const v1::RequestKey& key : keys) {
    const std::string shape = tools::DescribeShape(key.shape());
    const absl::StatusOr<Times> times = Compare(*device, client.get(), handle, key);
    if (!times.ok()) {
      errors.push_back(absl::StrCat(key.dtype(), " ", shape, ": ", times.status().message()));
      continue;
    }
    results[{key.dtype(), key.shape().m()}].push_back(*times);
    rows.push_back({key.dtype(), shape, absl::StrFormat("%.2f", times->cublaslt),
                    absl::StrFormat("%.2f", times->kiln),
                    absl::StrFormat("%.2f", times->kiln_with_pdl)});
  }
  cublasLtDestroy(handle);
  std::cout << gpu.model << ", cuBLASLt " << cublasLtGetVersion() << ", microseconds a launch\n";
  tools::PrintTable({"dtype", "shape", "cuBLASLt", "Kiln", "Kiln with PDL"}, rows);
  PrintGeometricMeans(results);
  return tools::JoinErrors(absl::StatusCode::kAborted, errors);
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: cublaslt_bench SHAPES.csv\n";
    return 2;
  }
  const absl::Status status = kiln::bench::RunBenchmark(argv[1]);
  if (!status.ok()) kiln::tools::Note(status.message());
  return status.ok() ? 0 : 1;
}
