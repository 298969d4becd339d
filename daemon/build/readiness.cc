#include "daemon/build/readiness.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln::daemon {
namespace {

constexpr std::chrono::seconds kProbeInterval(2);
constexpr char kArchOfEveryToolkit[] = "sm_80";

}  // namespace

absl::Status Readiness::Check() {
  absl::Status installed = compiler_.Identify(compiler::Backend::kNvrtc).status();
  const bool has_bundle = !installed.ok() && (!tiers_.bundles.empty() || tiers_.store.HasImports());
  const std::lock_guard lock(mutex_);
  if (!installed.ok()) return has_bundle && !had_compiler_ ? absl::OkStatus() : installed;
  had_compiler_ = true;
  FollowProbes();
  if (last_probe_.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("even a trivial kernel does not compile: ", last_probe_.message()));
}

void Readiness::FollowProbes() {
  if (probe_.valid()) {
    if (probe_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    last_probe_ = std::exchange(probe_, {}).get().status();
  }
  const int64_t failures = provider_.counters().compile_failures;
  const auto now = std::chrono::steady_clock::now();
  if ((last_probe_.ok() && failures == failures_probed_) || now < next_probe_) return;
  next_probe_ = now + kProbeInterval;
  if (auto started = provider_.StartProbe(kArchOfEveryToolkit, {}); started.ok()) {
    probe_ = *std::move(started);
    failures_probed_ = failures;
  }
}

}  // namespace kiln::daemon
