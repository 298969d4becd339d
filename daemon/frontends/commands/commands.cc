#include "daemon/frontends/commands/commands.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "daemon/frontends/commands/results.h"

namespace kiln::commands {
namespace {

using Use = cache::Store::Use;

// No call waits longer, so a client soon tells a daemon that is frozen from a long compile.
constexpr std::chrono::seconds kLongestCall(2);
constexpr int kMaxCores = 1024;
constexpr int64_t kMaxMemoryBytes = int64_t{1} << 42;
constexpr int64_t kMaxWaitedMilliseconds = 86'400'000;

// While this is leased in the fleet, the command leaves no result, so no node waits for another.
cache::Query Unmerged(const cache::Query& command) {
  return {command.source_key, command.compiler_build + ":unmerged"};
}

auto UntilTheCallEnds(const daemon::Caller& caller) {
  return [&caller, deadline = Clock::now() + kLongestCall] {
    return Clock::now() >= deadline || caller.gone();
  };
}

}  // namespace

// This is one call of Acquire. Whoever holds the node's claim on a command speaks to the fleet for
// all who wait behind it.
class Commands::Search {
 public:
  Search(Commands& commands, const v1::AcquireRequest& request, const Caller& caller,
         cache::Query command)
      : tiers_(commands.tiers_),
        leases_(commands.leases_),
        request_(request),
        caller_(caller),
        command_(std::move(command)) {
    response_.set_source_key(command_.source_key);
  }

  v1::AcquireResponse Run() && {
    const auto give_up = UntilTheCallEnds(caller_);
    while (!OfferStored()) {
      if (request_.look_only()) {
        OfferFleets();
        break;
      }
      const std::optional<Leases::Id> claim = leases_.Claim(command_, give_up);
      if ((claim && Settle(*claim, give_up)) || give_up()) break;
    }
    return std::move(response_);
  }

 private:
  // Returns true once there is an offer or a lease.
  bool Settle(Leases::Id claim, Leases::GiveUp give_up) {
    absl::Cleanup end_claim = [&] { leases_.End(claim); };
    // The last holder may have finished just before the claim.
    if (OfferStored() || OfferFleets()) return true;
    // Room on this node comes first, so that no node waits for one that has not begun.
    const std::chrono::milliseconds waited(request_.waited_milliseconds());
    if (!leases_.Admit(claim, {request_.cores(), request_.memory_bytes()}, waited, give_up)) {
      return false;
    }
    cache::Remote* fleet = tiers_.remote.get();
    if (fleet != nullptr && fleet->IsLeased(Unmerged(command_))) {
      leases_.StopMerging(command_);
    } else if (fleet != nullptr) {
      const std::string token = absl::StrCat(claim);
      if (!fleet->TakeLease(command_, token)) {
        std::move(end_claim).Invoke();
        fleet->AwaitRelease(command_, give_up);
        return false;
      }
      if (OfferFleets()) {
        fleet->Release(command_, token, nullptr);
        return true;
      }
    }
    std::move(end_claim).Cancel();
    response_.set_lease(claim);
    return true;
  }

  bool Wants(const std::string& variant) const {
    return std::ranges::count(request_.refused(), variant) == 0;
  }

  bool OfferStored() {
    const auto wanted = [this](const std::string& variant) { return Wants(variant); };
    return Offer(FindResult(tiers_, command_, wanted, Use::kPeek));
  }

  bool OfferFleets() {
    if (!tiers_.remote) return false;
    std::optional<v1::Artifact> shared = tiers_.remote->Get(
        command_, [this](const auto& result) { return Wants(result.metadata().compiler_build()); });
    if (shared) KeepResult(tiers_, *shared, caller_.uid);
    return Offer(std::move(shared));
  }

  bool Offer(std::optional<v1::Artifact> result) {
    if (!result) return false;
    response_.set_variant(result->metadata().compiler_build());
    response_.set_compile_microseconds(result->metadata().compile_microseconds());
    response_.set_result(std::move(*result->mutable_cubin()));
    return true;
  }

  daemon::Tiers& tiers_;
  Leases& leases_;
  const v1::AcquireRequest& request_;
  const Caller& caller_;
  const cache::Query command_;
  v1::AcquireResponse response_;
};

absl::StatusOr<v1::AcquireResponse> Commands::Acquire(const v1::AcquireRequest& request,
                                                      const Caller& caller) {
  const auto within = [](int64_t value, int64_t most) { return 0 <= value && value <= most; };
  if (!within(request.cores(), kMaxCores) || !within(request.memory_bytes(), kMaxMemoryBytes) ||
      !within(request.waited_milliseconds(), kMaxWaitedMilliseconds)) {
    return absl::InvalidArgumentError(
        "a command may name up to 1,024 cores, 4 TiB of memory and a day of waiting");
  }
  KILN_ASSIGN_OR_RETURN(cache::Query command, Identify(request.command(), caller));
  return Search(*this, request, caller, std::move(command)).Run();
}

absl::Status Commands::Accept(const v1::AcceptRequest& request, const Caller& caller) {
  KILN_ASSIGN_OR_RETURN(const cache::Query command, Identify(request.command(), caller));
  const auto wanted = [&](const std::string& variant) { return variant == request.variant(); };
  ++hits_;
  // It may have been evicted since the offer.
  if (const auto result = FindResult(tiers_, command, wanted, Use::kCount)) {
    microseconds_saved_ += result->metadata().compile_microseconds();
    NoteRecord(tiers_.history, *result, caller.uid);
  }
  return absl::OkStatus();
}

v1::RenewResponse Commands::Renew(const v1::RenewRequest& request, const Caller& caller) {
  v1::RenewResponse response;
  const std::optional<cache::Query> command = leases_.Renew(request.lease());
  if (!command) return response;
  const std::string token = absl::StrCat(request.lease());
  if (tiers_.remote) tiers_.remote->RenewLease(*command, token);
  response.set_held(!leases_.AwaitEnd(request.lease(), UntilTheCallEnds(caller)));
  if (response.held() && caller.gone()) {
    if (tiers_.remote) tiers_.remote->Release(*command, token, nullptr);
    leases_.End(request.lease());
  }
  return response;
}

absl::Status Commands::Finish(const v1::FinishRequest& request, const Caller& caller) {
  KILN_ASSIGN_OR_RETURN(const cache::Query command, Identify(request.command(), caller));
  const bool has_result = !request.result().empty();
  const v1::Artifact result = ToResult(command, request);
  const v1::ArtifactMetadata& metadata = result.metadata();
  ++built_;
  log::Info("command_built", {{"tool", metadata.compiler()},
                              {"label", metadata.label()},
                              {"source_key", command.source_key},
                              {"uid", caller.uid},
                              {"result", has_result ? "true" : "false"},
                              {"ms", metadata.compile_microseconds() / 1000}});
  if (has_result) NoteRecord(tiers_.history, result, caller.uid);
  const std::string token = absl::StrCat(request.lease());
  if (!has_result && tiers_.remote) tiers_.remote->TakeLease(Unmerged(command), token);
  if (!has_result || !KeepResult(tiers_, result, caller.uid)) leases_.StopMerging(command);
  leases_.End(request.lease());
  if (tiers_.remote) tiers_.remote->Release(command, token, has_result ? &result : nullptr);
  return absl::OkStatus();
}

absl::StatusOr<v1::RecordsResponse> Commands::Records(const v1::RecordsRequest& request,
                                                      const Caller& caller) {
  KILN_ASSIGN_OR_RETURN(const std::string scope, ScopeOf(request.scope(), caller));
  return ListRecords(tiers_.history, scope);
}

void Commands::AddTo(v1::StatsResponse& stats) {
  stats.set_commands(built_);
  stats.set_command_hits(hits_);
  stats.set_seconds_saved((microseconds_saved_ + 500'000) / 1'000'000);
  const Leases::Load load = leases_.load();
  stats.set_running_commands(load.running);
  stats.set_queued_commands(load.queued);
}

}  // namespace kiln::commands
