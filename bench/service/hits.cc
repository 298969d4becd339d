// Measures the latency of cache hits over the socket, with an almost empty store and with a full
// one, and the daemon's memory meanwhile. Each client has a connection and asks again as soon as it
// has a reply.
#include <algorithm>
#include <chrono>
#include <future>
#include <iostream>
#include <stdexcept>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "base/sha256.h"
#include "cache/store.h"
#include "tests/support/rpc.h"
#include "tests/support/test_daemon.h"

ABSL_FLAG(int, clients, 16, "Concurrent clients");
ABSL_FLAG(bool, reconnect, false, "A new connection for each request, as libkiln makes");
ABSL_FLAG(int, requests, 100'000, "Timed requests for each row");
ABSL_FLAG(int, entries, 100'000, "Entries that fill the store for the second row; 0: no such row");
ABSL_FLAG(int, entry_bytes, 4096, "Size of each of those; the requests are for real cubins");

namespace kiln::testing {
namespace {

constexpr int kKeys = 16;

v1::RequestKey HitKey(int number) {
  v1::RequestKey key = GemmKey(int64_t{512} * (1 + number % kKeys), 64);
  key.mutable_shape()->set_k(7168);
  key.set_gpu_model("NVIDIA H100 80GB HBM3");
  return key;
}

// Returns the latencies in milliseconds, ascending.
std::vector<double> TimeRequests(const TestDaemon& daemon, int requests, bool must_hit) {
  const int clients = absl::GetFlag(FLAGS_clients);
  const auto run_client = [&](int client) {
    Rpc rpc(daemon.socket());
    std::vector<double> times;
    for (int i = client; i < requests; i += clients) {
      const v1::RequestKey key = HitKey(client + i / clients);
      const auto start = std::chrono::steady_clock::now();
      if (absl::GetFlag(FLAGS_reconnect)) rpc = Rpc(daemon.socket());
      const absl::StatusOr<v1::Artifact> artifact = rpc.Get(key);
      times.push_back((std::chrono::steady_clock::now() - start) /
                      std::chrono::duration<double, std::milli>(1));
      if (!artifact.ok() || artifact->cubin().empty() || (must_hit && !artifact->cache_hit())) {
        throw std::runtime_error("not a hit: " + artifact.status().ToString());
      }
    }
    return times;
  };
  std::vector<std::future<std::vector<double>>> running(clients);
  for (int i = 0; i < clients; ++i) running[i] = std::async(std::launch::async, run_client, i);
  std::vector<double> all;
  for (auto& client : running) {
    const std::vector<double> times = client.get();
    all.insert(all.end(), times.begin(), times.end());
  }
  std::sort(all.begin(), all.end());
  return all;
}

double ResidentMegabytes(const TestDaemon& daemon) {
  return static_cast<double>(Rpc(daemon.socket()).Stats().resident_bytes()) / 1e6;
}

void MeasureRow(const TestDaemon& daemon) {
  const int requests = absl::GetFlag(FLAGS_requests);
  TimeRequests(daemon, std::max(requests / 10, kKeys * kKeys), /*must_hit=*/false);
  const double before = ResidentMegabytes(daemon);
  const std::vector<double> times = TimeRequests(daemon, requests, /*must_hit=*/true);
  const double after = ResidentMegabytes(daemon);
  std::this_thread::sleep_for(std::chrono::seconds(2));
  std::cout << absl::StrFormat("| %d | %.3f | %.3f | %.1f | %.1f | %.1f |\n",
                               Rpc(daemon.socket()).Stats().entries(), times[times.size() / 2],
                               times[times.size() * 99 / 100], before, after,
                               ResidentMegabytes(daemon))
            << std::flush;
}

void FillStore(const std::string& state_dir) {
  cache::Database database(state_dir);
  cache::Store store(database, INT64_MAX);
  v1::Artifact filler;
  filler.set_cubin(std::string(absl::GetFlag(FLAGS_entry_bytes), 'x'));
  for (int i = kKeys; i < absl::GetFlag(FLAGS_entries); ++i) {
    filler.mutable_metadata()->set_source_key(Sha256Hex(std::to_string(i)));
    if (!store.Put(filler).ok()) throw std::runtime_error(database.Problem());
  }
}

void MeasureHits() {
  TestDaemon daemon({.flags = {"--max-cache-size", "100G"}, .workers = 0});
  std::cout << absl::StrFormat("%d clients, %d hits a row; the idle daemon starts at %.1f MB\n\n",
                               absl::GetFlag(FLAGS_clients), absl::GetFlag(FLAGS_requests),
                               ResidentMegabytes(daemon))
            << "| Entries | Median ms | p99 ms | MB before | MB after | MB idle |\n"
            << "|---|---|---|---|---|---|\n";
  MeasureRow(daemon);
  if (absl::GetFlag(FLAGS_entries) == 0) return;
  daemon.Stop();
  FillStore(daemon.state_dir());
  daemon.Start();
  MeasureRow(daemon);
}

}  // namespace
}  // namespace kiln::testing

int main(int argc, char** argv) try {
  absl::ParseCommandLine(argc, argv);
  // The clients stand for separate processes, which share no lock-order graph.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  kiln::testing::MeasureHits();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
