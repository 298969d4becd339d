// Runs clients of several users against a daemon whose store is too small for their keys. Meanwhile
// the daemon and its workers are killed, it is restarted, its toolkit is swapped and clients stop
// reading. It fails on a wrong byte, a lost acknowledged entry, a hang or growing memory.
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <deque>
#include <iostream>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "bench/service/tenant.h"
#include "kiln/v1/sources.pb.h"
#include "tests/support/stalled_client.h"
#include "tests/support/swappable_toolkit.h"
#include "tests/support/test_daemon.h"

ABSL_FLAG(int, clients, 64, "Concurrent clients, each with a connection");
ABSL_FLAG(int, users, 4, "Users that they belong to; without root there is one");
ABSL_FLAG(int, requests, 100'000, "Requests in all");
ABSL_FLAG(int, kills, 200, "SIGKILLs, half of the daemon and half of a worker");
ABSL_FLAG(int, restarts, 20, "Restarts by SIGTERM");
ABSL_FLAG(int, swaps, 20, "Replacements of NVRTC under the daemon");
ABSL_FLAG(int, stalls, 20, "Clients that make hundreds of calls and read nothing");
ABSL_FLAG(bool, flat_memory, true, "Fail on growth; a short run ends before memory settles");

namespace kiln::testing {
namespace {

constexpr int kHotKeys = 4;
constexpr int kColdKeys = 32;
// One request in so many is for a cold key, and as many are for the user's own source.
constexpr int kRareOneIn = 400;
constexpr int kEntriesThatFit = 10;
constexpr int kCallsOfAStall = 600;
constexpr uid_t kFirstUid = 50'000;
constexpr double kMaxGrowth = 1.1;

int64_t NthN(int number) { return int64_t{128} * (1 + number); }

class Soak {
 public:
  // Returns whether all was well.
  bool Run() {
    chmod(daemon_.dir().path().c_str(), 0755);
    NoteBuild(CheckKernel(admin_, NthN(0)));
    const int64_t cap = Stats().bytes() * kEntriesThatFit;
    daemon_.options().flags.push_back(absl::StrCat("--max-cache-size=", cap));
    EndDaemon(SIGKILL);

    std::vector<std::jthread> clients(absl::GetFlag(FLAGS_clients));
    for (size_t i = 0; i < clients.size(); ++i) clients[i] = std::jthread([this, i] { Client(i); });
    // The faults take the first half of the requests, and one daemon the rest, to show its memory.
    const std::vector<Fault> faults = ShuffledFaults();
    for (int64_t i = 0, count = std::ssize(faults); i < count; ++i) {
      RunUntil(requests_ * i / (2 * count), requests_ * (i + 1) / (2 * count));
      (this->*faults[i])();
    }
    stalled_.clear();
    PlanEveryKey();
    RunUntil(requests_ * 6 / 10, requests_);
    const v1::StatsResponse settled = Stats();
    clients.clear();
    return Report(settled, Stats());
  }

 private:
  using Fault = void (Soak::*)();

  std::vector<Fault> ShuffledFaults() {
    const int kills = absl::GetFlag(FLAGS_kills);
    std::vector<Fault> faults(kills / 2, &Soak::KillDaemon);
    faults.insert(faults.end(), kills - kills / 2, &Soak::KillWorker);
    faults.insert(faults.end(), absl::GetFlag(FLAGS_restarts), &Soak::Restart);
    faults.insert(faults.end(), absl::GetFlag(FLAGS_swaps), &Soak::SwapToolkit);
    faults.insert(faults.end(), absl::GetFlag(FLAGS_stalls), &Soak::Stall);
    std::shuffle(faults.begin(), faults.end(), random_);
    return faults;
  }

  void Fail(int& counter, const std::string& what) {
    const std::lock_guard lock(mutex_);
    ++counter;
    std::cerr << what << "\n";
  }

  v1::StatsResponse Stats() {
    const auto stats = admin_.Ask([](const Rpc& rpc) {
      return rpc.Call<v1::StatsResponse>("Admin/Stats", v1::StatsRequest());
    });
    if (!stats.ok()) throw std::runtime_error(stats.status().ToString());
    return *stats;
  }

  // Compiles are deterministic, so the cubin that holds `name` is the same however often it is
  // rebuilt.
  std::optional<v1::Artifact> Check(const absl::StatusOr<v1::Artifact>& artifact,
                                    const std::string& name) {
    if (!artifact.ok()) {
      Fail(unanswered_, artifact.status().ToString());
      return std::nullopt;
    }
    const std::string digest = Sha256Hex(artifact->cubin());
    std::unique_lock lock(mutex_);
    const bool same = digests_.emplace(name, digest).first->second == digest;
    lock.unlock();
    if (!same || digest != artifact->metadata().cubin_sha256() ||
        artifact->cubin().find(name) == std::string::npos) {
      Fail(wrong_, "wrong cubin for " + name);
    }
    return *artifact;
  }

  std::optional<v1::Artifact> CheckKernel(Tenant& tenant, int64_t n) {
    return Check(tenant.Ask([&](const Rpc& rpc) { return rpc.Get(GemmKey(n)); }),
                 absl::StrFormat("_n%d_", n));
  }

  // Every user sends the same text, and only a define tells their kernels apart.
  void CheckSource(Tenant& tenant) {
    const std::string name = absl::StrCat("kernel_of_", tenant.uid());
    v1::CompileRequest request;
    request.set_source("extern \"C\" __global__ void NAME(int* out) { *out = 1; }\n");
    request.add_defines("NAME=" + name);
    request.set_arch("sm_90a");
    const auto compile = [&](const Rpc& rpc) -> absl::StatusOr<v1::Artifact> {
      KILN_ASSIGN_OR_RETURN(const auto response,
                            rpc.Call<v1::CompileResponse>("Sources/Compile", request));
      return response.artifact();
    };
    Check(tenant.Ask(compile), name);
  }

  void Client(size_t number) {
    Tenant tenant(daemon_.socket(), users_ > 1 ? kFirstUid + number % users_ : getuid());
    std::mt19937 random(number);
    for (int64_t ticket = tickets_++; ticket < requests_; ticket = tickets_++) {
      for (int64_t allowed = allowed_; ticket >= allowed; allowed = allowed_)
        allowed_.wait(allowed);
      const auto kind = random() % kRareOneIn;
      const auto key = kind == 0 ? kHotKeys + random() % kColdKeys : random() % kHotKeys;
      if (kind == 1) {
        CheckSource(tenant);
      } else {
        CheckKernel(tenant, NthN(static_cast<int>(key)));
      }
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

  // Lets the clients loose, and returns at some moment of their burst.
  void AwaitBurst() {
    Allow(next_allowed_);
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 5000));
  }

  int64_t FreshN() { return NthN(kHotKeys + kColdKeys + fresh_keys_++); }

  void EndDaemon(int signal) {
    evictions_ += Stats().evictions();
    AwaitBurst();
    daemon_.process().Signal(signal);
    if (!Eventually([&] { return !daemon_.process().Running(); })) {
      Fail(unanswered_, "the daemon does not exit");
      daemon_.Kill();
    }
    daemon_.Start();
  }

  // An entry that is pinned and has been served must be a hit in the next daemon.
  void EndDaemonAfterAcknowledgement(int signal) {
    const int64_t n = FreshN();
    std::optional<v1::Artifact> artifact;
    const auto pin = [&](bool pinned) {
      const std::string& key = artifact->metadata().source_key();
      return admin_.Ask([&](const Rpc& rpc) { return rpc.Pin(key, pinned); }).ok();
    };
    do {
      artifact = CheckKernel(admin_, n);
    } while (artifact && !pin(true));  // It was evicted already.
    if (!artifact) return;
    EndDaemon(signal);
    const std::optional<v1::Artifact> again = CheckKernel(admin_, n);
    if (!again || !again->cache_hit()) Fail(lost_, absl::StrFormat("lost n = %d", n));
    pin(false);
  }

  void KillDaemon() { EndDaemonAfterAcknowledgement(SIGKILL); }
  void Restart() { EndDaemonAfterAcknowledgement(SIGTERM); }

  // Asks for a new kernel first, so that there is a compile to interrupt.
  void KillWorker() {
    const std::jthread asker([this, n = FreshN()] { CheckKernel(admin_, n); });
    std::vector<pid_t> workers;
    // The first descendant forks the workers.
    Eventually([&] { return (workers = daemon_.process().Descendants()).size() > 1; });
    AwaitBurst();
    if (!workers.empty()) kill(workers[random_() % workers.size()], SIGKILL);
  }

  // What is served must come from the NVRTC that is installed, and never from the other.
  void NoteBuild(const std::optional<v1::Artifact>& artifact) {
    if (!artifact) return;
    const std::string& build = artifact->metadata().compiler_build();
    std::string& expected = builds_.at(toolkit_.installed());
    if (expected.empty()) expected = build;
    if (build != expected || builds_[0] == builds_[1]) Fail(wrong_, "a cubin of the old NVRTC");
  }

  void SwapToolkit() {
    AwaitBurst();
    toolkit_.Swap();
    NoteBuild(CheckKernel(admin_, NthN(0)));
  }

  // They come in pairs, which together pass what the daemon keeps unread.
  void Stall() {
    AwaitBurst();
    stalled_.clear();
    for (int i = 0; i < 2; ++i) {
      stalled_.emplace_back(daemon_.socket(), GemmKey(NthN(i)), kCallsOfAStall);
    }
  }

  // The daemon remembers each key's plan. Cold keys come rarely, and would otherwise go on adding
  // theirs until the end, which is not growth with the number of requests.
  void PlanEveryKey() {
    for (int i = 0; i < kHotKeys + kColdKeys; ++i) {
      admin_.Ask([&](const Rpc& rpc) { return rpc.Explain(GemmKey(NthN(i))); }).IgnoreError();
    }
  }

  bool Report(const v1::StatsResponse& settled, const v1::StatsResponse& last) {
    const auto megabytes = [](const v1::StatsResponse& stats) {
      return static_cast<double>(stats.resident_bytes()) / 1e6;
    };
    const bool damaged = daemon_.Log().find("set_aside") != std::string::npos;
    evictions_ += last.evictions();
    std::cout << absl::StrFormat(
        "%d requests of %d users, %d kills, %d restarts, %d swaps, %d stalls, %d evictions\n"
        "wrong cubins: %d\nlost entries: %d\nunanswered: %d\nstore damaged: %s\n"
        "resident MB: %.1f at 60%% of the requests, %.1f at the end\n",
        answered_.load(), users_, absl::GetFlag(FLAGS_kills), absl::GetFlag(FLAGS_restarts),
        absl::GetFlag(FLAGS_swaps), absl::GetFlag(FLAGS_stalls), evictions_, wrong_, lost_,
        unanswered_, damaged ? "yes" : "no", megabytes(settled), megabytes(last));
    const bool grew = megabytes(last) > megabytes(settled) * kMaxGrowth;
    return wrong_ + lost_ + unanswered_ == 0 && !damaged && evictions_ > 0 &&
           !(grew && absl::GetFlag(FLAGS_flat_memory));
  }

  const int64_t requests_ = absl::GetFlag(FLAGS_requests);
  const int users_ = getuid() == 0 ? absl::GetFlag(FLAGS_users) : 1;
  SwappableToolkit toolkit_{NVRTC_LIBRARY};
  // The only sources are ours, so a machine without Landlock can soak too.
  TestDaemon daemon_{
      {.flags = {"--toolkit", toolkit_.path(), "--user-sources=unconfined"}, .workers = 0}};
  Tenant admin_{daemon_.socket(), getuid()};
  std::deque<StalledClient> stalled_;
  std::array<std::string, 2> builds_;
  std::mt19937 random_{1};
  int fresh_keys_ = 0;
  int64_t evictions_ = 0;
  int64_t next_allowed_ = 0;
  std::atomic<int64_t> tickets_ = 0;
  std::atomic<int64_t> allowed_ = 0;
  std::atomic<int64_t> answered_ = 0;

  std::mutex mutex_;  // Guards the members below.
  std::map<std::string, std::string> digests_;
  int wrong_ = 0;
  int lost_ = 0;
  int unanswered_ = 0;
};

}  // namespace
}  // namespace kiln::testing

int main(int argc, char** argv) try {
  absl::ParseCommandLine(argc, argv);
  // The clients stand for separate processes, which share no lock-order graph.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return kiln::testing::Soak().Run() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
