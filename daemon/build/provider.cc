#include "daemon/build/provider.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/status_macros.h"

namespace kiln::daemon {
namespace {

using Use = cache::Store::Use;

constexpr std::chrono::milliseconds kHangUpPoll(50);

// Positions in `orders`. Idle workers start at once, before the queue can put anything in order.
std::vector<size_t> SlowestFirst(Provider::Orders orders) {
  std::vector<size_t> positions(orders.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::stable_sort(positions.begin(), positions.end(),
                   [&](size_t x, size_t y) { return orders[x]->effort > orders[y]->effort; });
  return positions;
}

std::string CudaVersion(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

// OK if a cubin that this node compiles would be of use to the caller.
absl::Status CheckBuildable(const Order& order, const absl::StatusOr<compiler::Identity>& identity,
                            int driver_version) {
  if (!identity.ok()) {
    return {
        identity.status().code(),
        absl::StrCat(order.label, " is in neither the store nor a bundle, and cannot be compiled: ",
                     identity.status().message())};
  }
  if (cache::DriverLoads(driver_version, identity->toolkit_version)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the caller's driver supports CUDA ", CudaVersion(driver_version),
      ", too old for cubins from kilnd's CUDA ", CudaVersion(identity->toolkit_version),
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

// What the daemon holds for this job alone. Built-in kernels share their headers.
int64_t OwnBytes(const compiler::Job& job) {
  if (!job.untrusted) return 0;
  size_t bytes = job.prefix.size() + job.body.size();
  for (const auto& [name, content] : *job.headers) bytes += content.size();
  for (const auto& [name, value] : job.defines) bytes += name.size() + value.size();
  for (const std::string& kernel : job.kernels) bytes += kernel.size();
  return static_cast<int64_t>(bytes);
}

Lane LaneOf(const Order& order, const v1::FetchOptions& options) {
  if (order.job.untrusted) return options.prewarm() ? Lane::kPrewarmSource : Lane::kLiveSource;
  return options.prewarm() ? Lane::kPrewarmKernel : Lane::kLiveKernel;
}

}  // namespace

Provider::Provider(Tiers& tiers, compiler::Compiler& compiler, const Limits& limits)
    : tiers_(tiers),
      compiler_(compiler),
      builder_(tiers, compiler, counters_, limits.error_memory),
      live_kernel_waits_(limits.live_kernel_waits),
      other_waits_(limits.other_waits),
      scheduler_(compiler.workers(), limits.queue) {}

absl::StatusOr<compiler::Identity> Provider::CompilerOf(const Order& order) {
  absl::StatusOr<compiler::Identity> identity = compiler_.Identify(order.job.backend);
  if (identity.ok() && !order.toolkit_headers_digest.empty()) {
    identity->build = Sha256Hex(identity->build + order.toolkit_headers_digest);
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

Provider::Presence Provider::Peek(const Order& order) {
  const std::string build = CompilerOf(order).value_or(compiler::Identity()).build;
  return {build, Lookup({order.source_key, build}, Use::kPeek).has_value()};
}

Provider::Flight Provider::Begin(const std::shared_ptr<const Order>& order,
                                 const v1::FetchOptions& options, const Caller& caller,
                                 Outcome& outcome) {
  const absl::StatusOr<compiler::Identity> identity = CompilerOf(*order);
  const cache::Query query = {order->source_key, identity.ok() ? identity->build : "",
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
              {{"label", order->label}, {"uid", caller.uid}, {"client", caller.client}});
  }
  if (absl::Status refusal = CheckBuildable(*order, identity, query.driver_version);
      !refusal.ok()) {
    outcome = BlameDamagedBundle(tiers_, std::move(refusal));
    return {};
  }
  if (std::optional<Outcome> recalled = builder_.Recall(query)) {
    outcome = *std::move(recalled);
    return {};
  }
  absl::StatusOr<Flight> flight = Enqueue(order, *identity, LaneOf(*order, options), caller);
  if (flight.ok()) return *std::move(flight);
  ++counters_.refusals;
  outcome = flight.status();
  return {};
}

absl::StatusOr<Provider::Flight> Provider::Enqueue(const std::shared_ptr<const Order>& order,
                                                   const compiler::Identity& identity, Lane lane,
                                                   const Caller& caller) {
  return scheduler_.Submit({
      .key = order->source_key + identity.build,
      .lane = lane,
      .account = caller.account(),
      .slots = 1 + (OwnBytes(order->job) >> 16),
      // A prewarm ends when its last compile does, so that should be a short one.
      .head_start = lane == Lane::kPrewarmKernel ? order->effort : 0,
      .build = [this, order, identity,
                claim =
                    ClaimOf(*order, caller)] { return builder_.Build(*order, identity, claim); },
  });
}

bool Provider::StartAhead(Orders orders, int driver_version, const Caller& caller) {
  for (const size_t i : SlowestFirst(orders)) {
    const absl::StatusOr<compiler::Identity> identity = CompilerOf(*orders[i]);
    const cache::Query query = {orders[i]->source_key, identity.ok() ? identity->build : "",
                                driver_version};
    if (Lookup(query, Use::kPeek)) continue;
    if (!CheckBuildable(*orders[i], identity, driver_version).ok()) return false;
    if (!Enqueue(orders[i], *identity, Lane::kAhead, caller).ok()) break;
  }
  return true;
}

absl::StatusOr<Provider::Flight> Provider::StartProbe(const std::string& arch, Account account) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!arch.starts_with("sm_") || arch.size() > 8 || !std::ranges::all_of(arch, allowed)) {
    return absl::InvalidArgumentError("the arch to probe is not a name such as sm_90a");
  }
  const compiler::Job job = {
      .backend = compiler::Backend::kNvrtcNoPch,
      .arch = arch,
      .body = "extern \"C\" __global__ void probe(int* out) { *out = 1; }\n"};
  const auto build = [this, job]() -> Outcome {
    KILN_RETURN_IF_ERROR(compiler_.Compile(job).status());
    return v1::Artifact();
  };
  return scheduler_.Submit({.key = "probe " + arch, .account = account, .build = build});
}

absl::Status Provider::Probe(const std::string& arch, const Caller& caller) {
  KILN_ASSIGN_OR_RETURN(const Flight flight, StartProbe(arch, caller.account()));
  return Await(flight, {}, Lane::kLiveKernel, caller).status();
}

Provider::Outcome Provider::Await(const Flight& flight, const Order& order, Lane lane,
                                  const Caller& caller) {
  Quota& waits = lane == Lane::kLiveKernel ? live_kernel_waits_ : other_waits_;
  const int64_t weight = 1 + (OwnBytes(order.job) >> 18);
  if (!waits.TryTake(caller.account(), weight)) {
    ++counters_.refusals;
    return absl::ResourceExhaustedError(
        absl::StrCat("too many calls are waiting for compiles: the limit is ", waits.Describe()));
  }
  bool landed = false;
  while (!landed && !caller.gone()) {
    landed = flight.wait_for(kHangUpPoll) == std::future_status::ready;
  }
  waits.Return(caller.account(), weight);
  return landed ? flight.get() : absl::UnavailableError("the call ended before its compile");
}

std::vector<Provider::Outcome> Provider::FetchEach(
    Orders orders, const v1::FetchOptions& options, const Caller& caller,
    const std::function<void(bool missed)>& before_waiting) {
  if (options.on_launch_path()) ++counters_.launch_path_requests;
  std::vector<Outcome> outcomes(orders.size());
  std::vector<Flight> flights(orders.size());
  const auto trim = [&](Outcome& outcome) {
    // clear_cubin() would keep the memory.
    if (outcome.ok() && options.omit_cubins()) std::string().swap(*outcome->mutable_cubin());
  };
  for (const size_t i : SlowestFirst(orders)) {
    flights[i] = Begin(orders[i], options, caller, outcomes[i]);
    trim(outcomes[i]);
  }
  if (before_waiting) before_waiting(std::ranges::any_of(flights, &Flight::valid));
  for (size_t i = 0; i < orders.size(); ++i) {
    if (!flights[i].valid()) continue;
    outcomes[i] =
        Await(std::exchange(flights[i], {}), *orders[i], LaneOf(*orders[i], options), caller);
    trim(outcomes[i]);
  }
  return outcomes;
}

absl::StatusOr<std::vector<v1::Artifact>> Provider::FetchAll(Orders orders,
                                                             const v1::FetchOptions& options,
                                                             const Caller& caller) {
  std::vector<v1::Artifact> artifacts;
  for (Outcome& outcome : FetchEach(orders, options, caller)) {
    KILN_ASSIGN_OR_RETURN(artifacts.emplace_back(), std::move(outcome));
  }
  return artifacts;
}

}  // namespace kiln::daemon
