#include "daemon/build/provider.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/cuda_version.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/status_macros.h"

namespace kiln::daemon {
namespace {

using Use = cache::Store::Use;

constexpr std::chrono::milliseconds kHangUpPoll(50);

// Returns positions in `jobs`. Idle workers start at once, before the queue can put anything in
// order.
std::vector<size_t> SlowestFirst(Provider::Jobs jobs) {
  std::vector<size_t> positions(jobs.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::stable_sort(positions.begin(), positions.end(),
                   [&](size_t x, size_t y) { return jobs[x]->effort > jobs[y]->effort; });
  return positions;
}

// Returns OK if a cubin that this node compiles would be of use to the caller.
absl::Status CheckBuildable(const KeyedJob& keyed,
                            const absl::StatusOr<compiler::Identity>& identity,
                            int driver_version) {
  if (!identity.ok()) {
    return {
        identity.status().code(),
        absl::StrCat(keyed.label, " is in neither the store nor a bundle, and cannot be compiled: ",
                     identity.status().message())};
  }
  if (DriverLoads(driver_version, identity->toolkit_version)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the caller's driver supports CUDA ", CudaVersionName(driver_version),
      ", too old for cubins from kilnd's CUDA ", CudaVersionName(identity->toolkit_version),
      " toolkit; upgrade the driver, or give kilnd an older toolkit"));
}

// A node that cannot compile may lack a cubin only because of this.
absl::Status BlameDamagedBundle(const Tiers& tiers, absl::Status refusal) {
  for (const auto& bundle : tiers.bundles) {
    if (const std::string problem = bundle->Problem(); !problem.empty()) {
      return {refusal.code(), absl::StrCat(problem, "; ", refusal.message())};
    }
  }
  return refusal;
}

// Returns what the daemon holds for this job alone. Built-in kernels share their headers.
int64_t OwnBytes(const compiler::Job& job) {
  if (!job.untrusted) return 0;
  size_t bytes = job.prefix.size() + job.body.size();
  for (const auto& [name, content] : *job.headers) bytes += content.size();
  for (const auto& [name, value] : job.defines) bytes += name.size() + value.size();
  for (const std::string& kernel : job.kernels) bytes += kernel.size();
  return static_cast<int64_t>(bytes);
}

Lane LaneOf(const KeyedJob& keyed, const v1::FetchOptions& options) {
  if (keyed.job.untrusted) return options.prewarm() ? Lane::kPrewarmSource : Lane::kLiveSource;
  return options.prewarm() ? Lane::kPrewarmKernel : Lane::kLiveKernel;
}

}  // namespace

Provider::Provider(Tiers& tiers, compiler::Compiler& compiler, const Limits& limits)
    : tiers_(tiers),
      compiler_(compiler),
      builder_(tiers, compiler, counters_, limits.error_memory),
      live_kernel_waits_(limits.live_kernel_waits),
      other_waits_(limits.other_waits),
      queue_(compiler.workers(), limits.queue) {}

absl::StatusOr<compiler::Identity> Provider::CompilerOf(const KeyedJob& keyed) {
  absl::StatusOr<compiler::Identity> identity = compiler_.Identify(keyed.job.backend);
  if (identity.ok() && !keyed.toolkit_headers_digest.empty()) {
    identity->build = Sha256Hex(identity->build + keyed.toolkit_headers_digest);
  }
  return identity;
}

std::optional<v1::Artifact> Provider::Lookup(const cache::Query& query, Use use) {
  if (std::optional<v1::Artifact> stored = tiers_.store.Get(query, use)) return stored;
  for (const auto& bundle : tiers_.bundles) {
    if (std::optional<v1::Artifact> bundled = bundle->Get(query)) {
      if (use != Use::kPeek) ++counters_.bundle_hits;
      return bundled;
    }
  }
  return std::nullopt;
}

Provider::Presence Provider::Peek(const KeyedJob& keyed) {
  const std::string build = CompilerOf(keyed).value_or(compiler::Identity()).build;
  return {build, Lookup({keyed.source_key, build}, Use::kPeek).has_value()};
}

FutureOutcome Provider::Begin(const std::shared_ptr<const KeyedJob>& keyed,
                              const v1::FetchOptions& options, const Caller& caller,
                              Outcome& outcome) {
  const absl::StatusOr<compiler::Identity> identity = CompilerOf(*keyed);
  const cache::Query query = {keyed->source_key, identity.ok() ? identity->build : "",
                              options.driver_version()};
  if (std::optional<v1::Artifact> hit =
          Lookup(query, caller.replayed ? Use::kReplay : Use::kCount)) {
    ++counters_.hits;
    hit->set_cache_hit(true);
    outcome = *std::move(hit);
    return {};
  }
  ++counters_.misses;
  if (options.on_launch_path()) {
    ++counters_.launch_path_misses;
    log::Info("launch_path_miss",
              {{"label", keyed->label}, {"uid", caller.uid}, {"client", caller.process}});
  }
  if (absl::Status refusal = CheckBuildable(*keyed, identity, query.driver_version);
      !refusal.ok()) {
    outcome = BlameDamagedBundle(tiers_, std::move(refusal));
    return {};
  }
  if (std::optional<Outcome> recalled = builder_.Recall(query)) {
    outcome = *std::move(recalled);
    return {};
  }
  absl::StatusOr<FutureOutcome> future = Enqueue(keyed, *identity, LaneOf(*keyed, options), caller);
  if (future.ok()) return *std::move(future);
  ++counters_.refusals;
  outcome = future.status();
  return {};
}

absl::StatusOr<FutureOutcome> Provider::Enqueue(const std::shared_ptr<const KeyedJob>& keyed,
                                                const compiler::Identity& identity, Lane lane,
                                                const Caller& caller) {
  return queue_.Submit({
      .key = keyed->source_key + identity.build,
      .lane = lane,
      .account = caller.account(),
      .slots = 1 + (OwnBytes(keyed->job) >> 16),
      // A prewarm ends when its last compile does, so that should be a short one.
      .head_start = lane == Lane::kPrewarmKernel ? keyed->effort : 0,
      .run = [this, keyed, identity,
              claim = ClaimOf(*keyed, caller)] { return builder_.Build(*keyed, identity, claim); },
  });
}

bool Provider::StartAhead(Jobs jobs, int driver_version, const Caller& caller) {
  for (const size_t i : SlowestFirst(jobs)) {
    const absl::StatusOr<compiler::Identity> identity = CompilerOf(*jobs[i]);
    const cache::Query query = {jobs[i]->source_key, identity.ok() ? identity->build : "",
                                driver_version};
    if (Lookup(query, Use::kPeek)) continue;
    if (!CheckBuildable(*jobs[i], identity, driver_version).ok()) return false;
    if (!Enqueue(jobs[i], *identity, Lane::kAhead, caller).ok()) break;
  }
  return true;
}

absl::StatusOr<FutureOutcome> Provider::StartProbe(const std::string& arch, Account account) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!arch.starts_with("sm_") || arch.size() > 8 || !std::ranges::all_of(arch, allowed)) {
    return absl::InvalidArgumentError("the arch to probe is not a name such as sm_90a");
  }
  const compiler::Job job = {
      .backend = compiler::Backend::kNvrtcNoPch,
      .arch = arch,
      .body = "extern \"C\" __global__ void probe(int* out) { *out = 1; }\n"};
  const auto run = [this, job]() -> Outcome {
    KILN_RETURN_IF_ERROR(compiler_.Compile(job).status());
    return v1::Artifact();
  };
  return queue_.Submit({.key = "probe " + arch, .account = account, .run = run});
}

absl::Status Provider::Probe(const std::string& arch, const Caller& caller) {
  KILN_ASSIGN_OR_RETURN(const FutureOutcome future, StartProbe(arch, caller.account()));
  return Await(future, {}, Lane::kLiveKernel, caller).status();
}

Outcome Provider::Await(const FutureOutcome& future, const KeyedJob& keyed, Lane lane,
                        const Caller& caller) {
  Quota& waits = lane == Lane::kLiveKernel ? live_kernel_waits_ : other_waits_;
  const int64_t weight = 1 + (OwnBytes(keyed.job) >> 18);
  if (!waits.TryTake(caller.account(), weight)) {
    ++counters_.refusals;
    return absl::ResourceExhaustedError(
        absl::StrCat("too many calls are waiting for compiles: the limit is ", waits.Describe()));
  }
  bool ready = false;
  while (!ready && !caller.gone()) {
    ready = future.wait_for(kHangUpPoll) == std::future_status::ready;
  }
  waits.Return(caller.account(), weight);
  return ready ? future.get() : absl::UnavailableError("the call ended before its compile");
}

std::vector<Outcome> Provider::FetchEach(Jobs jobs, const v1::FetchOptions& options,
                                         const Caller& caller,
                                         const std::function<void(bool missed)>& before_waiting) {
  if (options.on_launch_path()) ++counters_.launch_path_requests;
  std::vector<Outcome> outcomes(jobs.size());
  std::vector<FutureOutcome> futures(jobs.size());
  const auto trim = [&](Outcome& outcome) {
    // clear_cubin() would keep the memory.
    if (outcome.ok() && options.omit_cubins()) std::string().swap(*outcome->mutable_cubin());
  };
  for (const size_t i : SlowestFirst(jobs)) {
    futures[i] = Begin(jobs[i], options, caller, outcomes[i]);
    trim(outcomes[i]);
  }
  if (before_waiting) before_waiting(std::ranges::any_of(futures, &FutureOutcome::valid));
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!futures[i].valid()) continue;
    outcomes[i] = Await(std::exchange(futures[i], {}), *jobs[i], LaneOf(*jobs[i], options), caller);
    trim(outcomes[i]);
  }
  return outcomes;
}

absl::StatusOr<std::vector<v1::Artifact>> Provider::FetchAll(Jobs jobs,
                                                             const v1::FetchOptions& options,
                                                             const Caller& caller) {
  std::vector<v1::Artifact> artifacts;
  for (Outcome& outcome : FetchEach(jobs, options, caller)) {
    KILN_ASSIGN_OR_RETURN(artifacts.emplace_back(), std::move(outcome));
  }
  return artifacts;
}

}  // namespace kiln::daemon
