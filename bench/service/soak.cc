// Many clients against a daemon whose store is too small for their keys, while the daemon and its
// workers are killed. Fails on a wrong byte, a lost acknowledged entry, a hang or growing memory.
#include <atomic>
#include <chrono>
#include <csignal>
#include <iostream>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_format.h"
#include "base/sha256.h"
#include "tests/support/rpc.h"
#include "tests/support/test_daemon.h"

ABSL_FLAG(int, clients, 64, "Concurrent clients, each with a connection");
ABSL_FLAG(int, requests, 100'000, "Requests in all");
ABSL_FLAG(int, kills, 200, "SIGKILLs, of the daemon and of a worker in turn");
ABSL_FLAG(bool, flat_memory, true, "Fail on growth; a short run ends before memory settles");

namespace kiln::testing {
namespace {

constexpr int kHotKeys = 4;
constexpr int kColdKeys = 32;
constexpr int kColdOneIn = 400;
constexpr int kEntriesThatFit = 10;
constexpr double kMaxGrowth = 1.1;
constexpr std::chrono::seconds kPatience(120);

int64_t NthN(int number) { return int64_t{128} * (1 + number); }

// Asks again on the two errors that a kill may cause, as a client does.
template <typename Call>
auto Retrying(const Call& call) {
  decltype(call()) result;
  Eventually(
      [&] {
        result = call();
        return !absl::IsUnavailable(result.status()) && !absl::IsAborted(result.status());
      },
      kPatience);
  return result;
}

class Soak {
 public:
  // Returns whether all was well.
  bool Run() {
    Check(Rpc(daemon_.socket()), NthN(0));
    const int64_t cap = Rpc(daemon_.socket()).Stats().bytes() * kEntriesThatFit;
    daemon_.options().flags = {"--max-cache-size", std::to_string(cap)};
    KillDaemon();

    std::vector<std::jthread> clients(absl::GetFlag(FLAGS_clients));
    for (size_t i = 0; i < clients.size(); ++i) clients[i] = std::jthread([this, i] { Client(i); });
    // The kills take the first half of the requests, and one daemon the rest, to show its memory.
    const int kills = absl::GetFlag(FLAGS_kills);
    for (int64_t kill = 0; kill < kills; ++kill) {
      RunUntil(requests_ * kill / (2 * int64_t{kills}),
               requests_ * (kill + 1) / (2 * int64_t{kills}));
      kill % 2 == 0 ? KillWorker() : KillDaemonAfterAcknowledgement();
    }
    PlanEveryKey();
    RunUntil(requests_ * 6 / 10, requests_);
    const v1::StatsResponse settled = Rpc(daemon_.socket()).Stats();
    clients.clear();
    return Report(settled, Rpc(daemon_.socket()).Stats());
  }

 private:
  void Fail(int& counter, const std::string& what) {
    const std::lock_guard lock(mutex_);
    ++counter;
    std::cerr << what << "\n";
  }

  // Compiles are deterministic, so a key's cubin is the same however often it is rebuilt.
  std::optional<v1::Artifact> Check(const Rpc& rpc, int64_t n) {
    const absl::StatusOr<v1::Artifact> artifact = Retrying([&] { return rpc.Get(GemmKey(n)); });
    if (!artifact.ok()) {
      Fail(unanswered_, artifact.status().ToString());
      return std::nullopt;
    }
    const std::string digest = Sha256Hex(artifact->cubin());
    std::unique_lock lock(mutex_);
    const bool same = digests_.emplace(n, digest).first->second == digest;
    lock.unlock();
    if (!same || digest != artifact->metadata().cubin_sha256() ||
        artifact->cubin().find(absl::StrFormat("_n%d_", n)) == std::string::npos) {
      Fail(wrong_, absl::StrFormat("wrong cubin for n = %d", n));
    }
    return *artifact;
  }

  void Client(size_t seed) {
    const Rpc rpc(daemon_.socket());
    std::mt19937 random(seed);
    for (int64_t ticket = tickets_++; ticket < requests_; ticket = tickets_++) {
      for (int64_t allowed = allowed_; ticket >= allowed; allowed = allowed_)
        allowed_.wait(allowed);
      const bool cold = random() % kColdOneIn == 0;
      Check(rpc,
            NthN(static_cast<int>(cold ? kHotKeys + random() % kColdKeys : random() % kHotKeys)));
      ++answered_;
    }
  }

  // Returns with requests under way: `answered` have been, and the clients may go on to `allowed`.
  void RunUntil(int64_t answered, int64_t allowed) {
    Allow(answered);
    Eventually([&] { return answered_ >= answered; }, std::chrono::hours(1));
    next_allowed_ = allowed;
    if (allowed == requests_) Allow(allowed);
  }

  void Allow(int64_t count) {
    allowed_ = std::max<int64_t>(allowed_, count);
    allowed_.notify_all();
  }

  // Lets the clients loose, and strikes at some moment of their burst.
  void Strike(pid_t pid) {
    Allow(next_allowed_);
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 5000));
    kill(pid, SIGKILL);
  }

  void KillDaemon() {
    evictions_ += Rpc(daemon_.socket()).Stats().evictions();
    Strike(daemon_.process().pid());
    daemon_.process().Wait();
    daemon_.Start();
  }

  // Asks for a new kernel first, so that there is a compile to interrupt.
  void KillWorker() {
    const Rpc rpc(daemon_.socket());
    std::jthread asker([&] { Check(rpc, NthN(kHotKeys + kColdKeys + fresh_keys_++)); });
    std::vector<pid_t> workers;
    // The first descendant forks the workers.
    Eventually([&] { return (workers = daemon_.process().Descendants()).size() > 1; });
    if (!workers.empty()) Strike(workers[random_() % workers.size()]);
  }

  // An entry that is pinned and has been served must be a hit after the kill.
  void KillDaemonAfterAcknowledgement() {
    const int64_t n = NthN(kHotKeys + kColdKeys + fresh_keys_++);
    const Rpc rpc(daemon_.socket());
    std::optional<v1::Artifact> artifact;
    do {
      artifact = Check(rpc, n);
    } while (artifact && !rpc.Pin(artifact->metadata().source_key()).ok());  // Already evicted.
    if (!artifact) return;
    KillDaemon();
    const Rpc reconnected(daemon_.socket());
    const std::optional<v1::Artifact> again = Check(reconnected, n);
    if (!again || !again->cache_hit()) Fail(lost_, absl::StrFormat("lost n = %d", n));
    reconnected.Pin(artifact->metadata().source_key(), false).IgnoreError();
  }

  // The daemon remembers each key's plan. Cold keys come rarely, and would otherwise go on adding
  // theirs until the end, which is not growth with the number of requests.
  void PlanEveryKey() {
    const Rpc rpc(daemon_.socket());
    for (int i = 0; i < kHotKeys + kColdKeys; ++i) rpc.Explain(GemmKey(NthN(i))).IgnoreError();
  }

  bool Report(const v1::StatsResponse& settled, const v1::StatsResponse& last) {
    const auto megabytes = [](const v1::StatsResponse& stats) {
      return static_cast<double>(stats.resident_bytes()) / 1e6;
    };
    const bool damaged = daemon_.Log().find("set_aside") != std::string::npos;
    evictions_ += last.evictions();
    std::cout << absl::StrFormat(
        "%d requests, %d kills, %d evictions\n"
        "wrong cubins: %d\nlost entries: %d\nunanswered: %d\nstore damaged: %s\n"
        "resident MB: %.1f at 60%% of the requests, %.1f at the end\n",
        answered_.load(), absl::GetFlag(FLAGS_kills), evictions_, wrong_, lost_, unanswered_,
        damaged ? "yes" : "no", megabytes(settled), megabytes(last));
    const bool grew = megabytes(last) > megabytes(settled) * kMaxGrowth;
    return wrong_ + lost_ + unanswered_ == 0 && !damaged && evictions_ > 0 &&
           !(grew && absl::GetFlag(FLAGS_flat_memory));
  }

  const int64_t requests_ = absl::GetFlag(FLAGS_requests);
  TestDaemon daemon_{{.workers = 0}};
  std::mt19937 random_{1};
  std::atomic<int> fresh_keys_ = 0;
  int64_t evictions_ = 0;
  int64_t next_allowed_ = 0;
  std::atomic<int64_t> tickets_ = 0;
  std::atomic<int64_t> allowed_ = 0;
  std::atomic<int64_t> answered_ = 0;

  std::mutex mutex_;
  std::map<int64_t, std::string> digests_;
  int wrong_ = 0;
  int lost_ = 0;
  int unanswered_ = 0;
};

}  // namespace
}  // namespace kiln::testing

int main(int argc, char** argv) try {
  absl::ParseCommandLine(argc, argv);
  return kiln::testing::Soak().Run() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
