// Measures what a repeated request costs the daemon as more problems are in rotation, and its
// memory then. Each request asks which variant serves one M, so nothing compiles and planning is
// all the work.
#include <algorithm>
#include <chrono>
#include <ctime>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_format.h"
#include "tests/support/rpc.h"
#include "tests/support/test_daemon.h"

ABSL_FLAG(std::vector<std::string>, problems, (std::vector<std::string>{"20", "150", "2000"}),
          "Problems in rotation, for each row, ascending");
ABSL_FLAG(int, requests, 10'000, "Timed requests for each row");

namespace kiln::testing {
namespace {

double CpuMicroseconds(pid_t pid) {
  clockid_t clock = 0;
  timespec spent{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &spent) != 0) {
    throw std::runtime_error("cannot read the daemon's CPU time");
  }
  return static_cast<double>(spent.tv_sec) * 1e6 + static_cast<double>(spent.tv_nsec) / 1e3;
}

void AskInRotation(const Rpc& rpc, int problems, int requests) {
  v1::GetPlanRequest request;
  request.mutable_range()->set_first(8);
  request.mutable_range()->set_last(8);
  v1::RequestKey& key = *request.mutable_key();
  key.set_sm_count(132);
  for (int i = 0; i < requests; ++i) {
    const int64_t problem = i % problems;
    key.mutable_shape()->set_n(4096 + 128 * (problem % 100));
    key.mutable_shape()->set_k(7168 + 128 * (problem / 100));
    const absl::Status status =
        rpc.CallRaw("Kernels/GetPlan", request.SerializeAsString()).status();
    if (!status.ok()) throw std::runtime_error(status.ToString());
  }
}

void MeasurePlans() {
  TestDaemon daemon;
  const Rpc rpc(daemon.socket());
  std::cout << "| Problems | Daemon's CPU a request, µs | Against the first row | MB idle |\n"
            << "|---|---|---|---|\n";
  double first_cost = 0;
  for (const std::string& count : absl::GetFlag(FLAGS_problems)) {
    const int problems = std::stoi(count);
    const int requests = std::max(problems, absl::GetFlag(FLAGS_requests));
    AskInRotation(rpc, problems, problems);
    const double before = CpuMicroseconds(daemon.process().pid());
    AskInRotation(rpc, problems, requests);
    const double cost = (CpuMicroseconds(daemon.process().pid()) - before) / requests;
    if (first_cost == 0) first_cost = cost;
    std::this_thread::sleep_for(std::chrono::seconds(2));
    std::cout << absl::StrFormat("| %d | %.0f | %.2f | %.1f |\n", problems, cost, cost / first_cost,
                                 static_cast<double>(rpc.Stats().resident_bytes()) / 1e6)
              << std::flush;
  }
}

}  // namespace
}  // namespace kiln::testing

int main(int argc, char** argv) try {
  absl::ParseCommandLine(argc, argv);
  kiln::testing::MeasurePlans();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
