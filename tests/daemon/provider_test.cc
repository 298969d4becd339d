#include "daemon/build/provider.h"

#include <future>
#include <mutex>
#include <semaphore>

#include "base/sha256.h"
#include "daemon/build/readiness.h"
#include "tests/support/process.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_dir.h"

namespace kiln::daemon {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using testing::Eventually;
using testing::FailsWith;
using testing::Must;

enum class Priority { kLive, kPrewarm };

// One worker, whose pace and faults the test decides. A job's body says how it ends.
class ScriptedCompiler : public compiler::Compiler {
 public:
  absl::StatusOr<compiler::Identity> Identify(compiler::Backend /*backend*/) override {
    return compiler::Identity{build, 13000};
  }

  absl::StatusOr<compiler::Output> Compile(const compiler::Job& job) override {
    {
      const std::lock_guard lock(mutex_);
      started_.push_back(job.body);
    }
    if (job.body.starts_with("slow")) finish_slow.acquire();
    if (crashing) return absl::AbortedError("no worker starts");
    if (job.body == "broken") return absl::InvalidArgumentError("line 1: error");
    if (job.body == "crash") return absl::AbortedError("worker died");
    if (job.body == "hang") return absl::DeadlineExceededError("too slow");
    return compiler::Output{.cubin = job.body + " by " + build};
  }

  int workers() const override { return 1; }

  std::vector<std::string> started() {
    const std::lock_guard lock(mutex_);
    return started_;
  }

  std::string build = "one";
  std::atomic<bool> crashing = false;
  std::counting_semaphore<> finish_slow{0};

 private:
  std::mutex mutex_;
  std::vector<std::string> started_;
};

class ProviderTest : public ::testing::Test {
 protected:
  void Start(const Provider::Limits& limits = {}) {
    provider_ = std::make_unique<Provider>(tiers_, compiler_, limits);
  }
  void SetUp() override { Start(); }

  // A body that ends in ".cu" is a user's source.
  static std::shared_ptr<const KeyedJob> JobOf(const std::string& body, int effort = 0) {
    KeyedJob keyed = {
        .job = {.arch = "sm_90a", .body = body}, .source_key = Sha256Hex(body), .effort = effort};
    keyed.job.untrusted = body.ends_with(".cu");
    return std::make_shared<const KeyedJob>(std::move(keyed));
  }

  Outcome Fetch(const std::string& body, const Caller& caller = {},
                const v1::FetchOptions& options = {}, int effort = 0) {
    const auto keyed = JobOf(body, effort);
    return provider_->FetchEach({&keyed, 1}, options, caller).at(0);
  }

  // Asks, and hangs up at once. Processes 10 to 19 are user 1's, and so on.
  absl::Status Leave(const std::string& body, int64_t process, Priority priority = Priority::kLive,
                     int effort = 0) {
    v1::FetchOptions options;
    options.set_prewarm(priority == Priority::kPrewarm);
    const Caller leaver = {.process = process,
                           .uid = static_cast<uint32_t>(process / 10),
                           .gone = [] { return true; }};
    return Fetch(body, leaver, options, effort).status();
  }

  void OccupyWorker() {
    Leave("slow", 0).IgnoreError();
    ASSERT_TRUE(Eventually([&] { return provider_->load().running == 1; }));
  }

  void AwaitStarted(size_t compiles) {
    ASSERT_TRUE(Eventually([&] { return compiler_.started().size() == compiles; }));
  }

  void ReleaseWorker(int slow_compiles = 1) {
    compiler_.finish_slow.release(slow_compiles);
    ASSERT_TRUE(Eventually([&] {
      const CompileQueue::Load load = provider_->load();
      return load.queued + load.running == 0;
    }));
  }

  testing::TempDir dir_;
  Tiers tiers_{dir_.path(), 1 << 20};
  ScriptedCompiler compiler_;
  std::unique_ptr<Provider> provider_;
};

TEST_F(ProviderTest, WaitersShareOneCompileThatOutlivesItsFirstCaller) {
  OccupyWorker();
  std::vector<std::future<Outcome>> waiters(16);
  for (auto& waiter : waiters)
    waiter = std::async(std::launch::async, [&] { return Fetch("slow"); });
  EXPECT_TRUE(Eventually([&] { return provider_->counters().misses == 17; }));
  ReleaseWorker();
  for (auto& waiter : waiters) EXPECT_EQ(Must(waiter.get()).cubin(), "slow by one");
  EXPECT_THAT(compiler_.started(), ElementsAre("slow"));
}

TEST_F(ProviderTest, LiveGoesBeforePrewarmAndClientsTakeTurns) {
  OccupyWorker();
  for (const char* body : {"warm 1", "warm 2", "warm 3"}) {
    Leave(body, 1, Priority::kPrewarm).IgnoreError();
  }
  for (const char* body : {"flood 1", "flood 2", "flood 3", "flood 4"})
    Leave(body, 2).IgnoreError();
  for (const char* body : {"own", "flood 4", "warm 3"}) Leave(body, 3).IgnoreError();
  EXPECT_EQ(provider_->load().queued, 8);
  ReleaseWorker();
  EXPECT_THAT(compiler_.started(), ElementsAre("slow", "flood 1", "own", "flood 2", "flood 4",
                                               "flood 3", "warm 3", "warm 1", "warm 2"));
}

TEST_F(ProviderTest, ALongPrewarmCompileOvertakesAFewOfItsOwnClient) {
  OccupyWorker();
  for (const char* body : {"a", "b", "c", "d"}) Leave(body, 1, Priority::kPrewarm).IgnoreError();
  Leave("long", 1, Priority::kPrewarm, /*effort=*/3).IgnoreError();
  Leave("other's", 2, Priority::kPrewarm, /*effort=*/100).IgnoreError();
  Leave("live", 1).IgnoreError();
  Leave("long live", 1, Priority::kLive, /*effort=*/100).IgnoreError();
  ReleaseWorker();
  EXPECT_THAT(compiler_.started(),
              ElementsAre("slow", "live", "long live", "a", "other's", "b", "long", "c", "d"));
}

TEST_F(ProviderTest, AFloodFillsItsOwnShareOfTheQueueAndNoMore) {
  Start({.queue = {.kernel_slots = {.per_process = 2, .per_user = 3, .total = 4}}});
  const auto full =
      FailsWith(StatusCode::kResourceExhausted, "2 for one process, 3 for one user and 4");
  OccupyWorker();
  for (const char* body : {"a", "a", "b"}) EXPECT_TRUE(absl::IsUnavailable(Leave(body, 1)));
  EXPECT_THAT(Leave("c", 1), full);
  EXPECT_TRUE(absl::IsUnavailable(Leave("d", 2)));
  EXPECT_THAT(Leave("e", 3), full);
  EXPECT_TRUE(absl::IsUnavailable(Leave("e", 10)));
  EXPECT_THAT(Leave("f", 20), full);
  ReleaseWorker();
  EXPECT_EQ(Must(Fetch("c", {.process = 1})).cubin(), "c by one");
  EXPECT_EQ(provider_->counters().refusals, 3);
}

TEST_F(ProviderTest, ASourcesDefinesAndKernelNamesTakeRoomInTheQueue) {
  Start({.queue = {.source_slots = {.per_process = 2, .per_user = 2, .total = 2}}});
  KeyedJob large = *JobOf("large.cu");
  large.job.defines["A"] = std::string(64 << 10, '1');
  large.job.kernels = {std::string(64 << 10, 'k')};
  const auto keyed = std::make_shared<const KeyedJob>(large);
  EXPECT_THAT(provider_->FetchAll({&keyed, 1}, {}, {}),
              FailsWith(StatusCode::kResourceExhausted, "queue is full"));
}

TEST_F(ProviderTest, UsersTakeTurnsHoweverManyProcessesTheyHave) {
  OccupyWorker();
  for (const int process : {1, 2, 3, 10}) Leave(std::to_string(process), process).IgnoreError();
  Leave("10 again", 10).IgnoreError();
  ReleaseWorker();
  EXPECT_THAT(compiler_.started(), ElementsAre("slow", "1", "10", "2", "10 again", "3"));
}

TEST_F(ProviderTest, PrewarmingTakesNoRoomFromLiveRequestsNorMoreWhenRepeated) {
  Start({.queue = {.kernel_slots = {.per_process = 2, .per_user = 2, .total = 2}}});
  OccupyWorker();
  for (const int process : {1, 2, 3}) Leave("a", process, Priority::kPrewarm).IgnoreError();
  EXPECT_TRUE(absl::IsUnavailable(Leave("b", 4, Priority::kPrewarm)));
  EXPECT_TRUE(absl::IsResourceExhausted(Leave("c", 4, Priority::kPrewarm)));
  EXPECT_TRUE(absl::IsUnavailable(Leave("live", 4)));
  ReleaseWorker();
  EXPECT_THAT(compiler_.started(), ElementsAre("slow", "live", "a", "b"));
}

TEST_F(ProviderTest, SlowSourcesHoldUpNeitherABuiltInKernelNorAnotherUser) {
  for (const char* body : {"slow 1.cu", "slow 2.cu"}) Leave(body, 10).IgnoreError();
  AwaitStarted(1);
  Must(Fetch("quick.cu", {.process = 20, .uid = 2}));
  for (const int process : {20, 30}) {
    Leave("slow " + std::to_string(process) + ".cu", process).IgnoreError();
  }
  AwaitStarted(3);
  Must(Fetch("built-in"));
  EXPECT_THAT(compiler_.started(), ElementsAre("slow 1.cu", "quick.cu", "slow 20.cu", "built-in"));
  ReleaseWorker(4);
}

TEST_F(ProviderTest, NoMoreSourcesRunThanTheMemoryAllows) {
  Start({.queue = {.running_sources = 1}});
  Leave("slow.cu", 10).IgnoreError();
  Leave("other.cu", 20).IgnoreError();
  AwaitStarted(1);
  Must(Fetch("built-in"));
  EXPECT_THAT(compiler_.started(), ElementsAre("slow.cu", "built-in"));
  ReleaseWorker();
}

TEST_F(ProviderTest, WorkAheadRunsBetweenLiveAndPrewarmAndDropsWhatFindsNoRoom) {
  Start({.queue = {.kernel_slots = {.per_process = 2, .per_user = 8, .total = 8}}});
  Must(Fetch("stored"));
  OccupyWorker();
  Leave("warm", 1, Priority::kPrewarm).IgnoreError();
  const std::vector plan = {JobOf("stored"), JobOf("a"), JobOf("b"), JobOf("no room")};
  EXPECT_TRUE(provider_->StartAhead(plan, 0, {.process = 1}));
  EXPECT_FALSE(provider_->StartAhead(plan, /*driver_version=*/11000, {.process = 2}));
  Leave("live", 1).IgnoreError();
  ReleaseWorker();
  EXPECT_THAT(compiler_.started(), ElementsAre("stored", "slow", "live", "a", "b", "warm"));
  EXPECT_EQ(provider_->counters().refusals, 0);
}

TEST_F(ProviderTest, ReadinessIsLostWithTheCompilerAndNotWithABadSource) {
  Readiness readiness(tiers_, compiler_, *provider_);
  EXPECT_FALSE(Fetch("broken").ok());
  EXPECT_TRUE(readiness.Check().ok());
  AwaitStarted(2);
  ReleaseWorker(0);
  EXPECT_TRUE(readiness.Check().ok());

  Readiness second(tiers_, compiler_, *provider_);
  compiler_.crashing = true;
  EXPECT_TRUE(Eventually([&] { return !second.Check().ok(); }));
  compiler_.crashing = false;
  EXPECT_TRUE(Eventually([&] { return second.Check().ok(); }));
}

TEST_F(ProviderTest, WaitingCallsAreBoundedAndHitsNeverWait) {
  Start({.live_kernel_waits = {.per_process = 1, .per_user = 8, .total = 8}});
  Must(Fetch("stored"));
  OccupyWorker();
  std::atomic<bool> waiting = false;
  auto waiter = std::async(std::launch::async, [&] {
    return Fetch("slow", {.gone = [&] { return !(waiting = true); }});
  });
  EXPECT_TRUE(Eventually([&] { return waiting.load(); }));
  EXPECT_THAT(Fetch("slow"), FailsWith(StatusCode::kResourceExhausted, "too many calls"));
  EXPECT_TRUE(Must(Fetch("stored")).cache_hit());
  ReleaseWorker();
  Must(waiter.get());
}

TEST_F(ProviderTest, ACompileErrorIsRememberedBrieflyAndACrashOrTimeoutNotAtAll) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(Fetch("broken"), FailsWith(StatusCode::kInvalidArgument, "line 1"));
    EXPECT_THAT(Fetch("crash"), FailsWith(StatusCode::kAborted, "worker died"));
    EXPECT_THAT(Fetch("hang"), FailsWith(StatusCode::kAborted, "too slow"));
  }
  EXPECT_THAT(compiler_.started(), ElementsAre("broken", "crash", "hang", "crash", "hang"));
  EXPECT_EQ(Must(tiers_.store.GetTotals()).entries, 0);

  Start({.error_memory = {}});
  for (int round = 0; round < 2; ++round) EXPECT_FALSE(Fetch("broken").ok());
  EXPECT_EQ(provider_->counters().compile_failures, 2);
}

TEST_F(ProviderTest, ANewCompilerBuildCompilesAgainAndTheOldOneStillHits) {
  EXPECT_EQ(Must(Fetch("a")).cubin(), "a by one");
  compiler_.build = "two";
  EXPECT_EQ(Must(Fetch("a")).cubin(), "a by two");
  compiler_.build = "one";
  EXPECT_EQ(Must(Fetch("a")).cubin(), "a by one");
  EXPECT_EQ(provider_->counters().compiles, 2);
}

TEST_F(ProviderTest, DetailsAreStoredAndTheirErrorDiscardsTheCubin) {
  absl::StatusOr<std::string> details = absl::AbortedError("a header changed meanwhile");
  const auto keyed = std::make_shared<const KeyedJob>(KeyedJob{
      .job = {.body = "a"}, .source_key = "a", .details = [&](const auto&) { return details; }});
  const auto fetch = [&] { return provider_->FetchEach({&keyed, 1}, {}, {}).at(0); };
  EXPECT_THAT(fetch(), FailsWith(StatusCode::kAborted, "header changed"));
  details = "names";
  EXPECT_FALSE(Must(fetch()).cache_hit());
  details = "not asked for again";
  EXPECT_EQ(Must(fetch()).details(), "names");
}

}  // namespace
}  // namespace kiln::daemon
