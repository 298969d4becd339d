#include "daemon/rpc/monitor.h"

#include <unistd.h>

#include <fstream>

#include "absl/strings/str_cat.h"

namespace kiln::daemon {
namespace {

int64_t ResidentBytes() {
  int64_t total_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

void AddCounters(const Counters& counters, v1::StatsResponse& stats) {
  stats.set_hits(counters.hits);
  stats.set_bundle_hits(counters.bundle_hits);
  stats.set_misses(counters.misses);
  stats.set_launch_path_requests(counters.launch_path_requests);
  stats.set_launch_path_misses(counters.launch_path_misses);
  stats.set_refusals(counters.refusals);
  stats.set_compiles(counters.compiles);
  stats.set_compile_failures(counters.compile_failures);
  stats.set_compile_microseconds(counters.compile_microseconds);
  stats.set_pch_hits(counters.pch_hits);
}

void AddProblem(const std::string& problem, v1::StatsResponse& stats) {
  if (!problem.empty()) stats.add_problems(problem);
}

void AddTiers(Tiers& tiers, v1::StatsResponse& stats) {
  const cache::Store::Totals totals = tiers.store.GetTotals().value_or(cache::Store::Totals());
  stats.set_entries(totals.entries);
  stats.set_bytes(totals.bytes);
  stats.set_pinned_entries(totals.pinned_entries);
  stats.set_max_bytes(tiers.store.max_bytes());
  stats.set_evictions(tiers.store.evictions());
  stats.set_disk_bytes(tiers.database.DiskBytes());
  stats.set_repairs(tiers.database.repairs());
  stats.set_store_errors(tiers.database.errors());
  AddProblem(tiers.store.Problem(totals), stats);
  for (const auto& bundle : tiers.bundles) {
    stats.set_bundle_entries(stats.bundle_entries() + bundle->index().entries_size());
    AddProblem(bundle->Problem(), stats);
  }
  if (tiers.remote) {
    stats.set_remote_hits(tiers.remote->hits());
    stats.set_remote_errors(tiers.remote->errors());
    stats.set_remote_rejections(tiers.remote->rejections());
    AddProblem(tiers.remote->Problem(), stats);
  }
}

void AddCompilers(compiler::Compiler& compiler, v1::StatsResponse& stats) {
  using enum compiler::Backend;
  for (const compiler::Backend backend : {kNvrtc, kNvrtcNoPch, kNvcc}) {
    v1::StatsResponse::Compiler& out = *stats.add_compilers();
    out.set_name(BackendName(backend));
    if (const absl::StatusOr<compiler::Identity> identity = compiler.Identify(backend);
        identity.ok()) {
      out.set_build(identity->build);
      out.set_toolkit_version(identity->toolkit_version);
    } else {
      out.set_problem(std::string{identity.status().message()});
    }
  }
}

}  // namespace

v1::StatsResponse Monitor::Stats(const v1::StatsRequest& request, const Caller& caller) {
  v1::StatsResponse stats;
  if (!request.probe_arch().empty()) {
    stats.set_probe_failure(std::string{provider_.Probe(request.probe_arch(), caller).message()});
  }
  stats.set_caller_is_admin(caller.admin);
  stats.set_version(KILN_VERSION);
  stats.set_pid(getpid());
  stats.set_uptime_seconds((std::chrono::steady_clock::now() - start_) / std::chrono::seconds(1));
  stats.set_resident_bytes(ResidentBytes());
  stats.set_workers(compiler_.workers());
  const absl::Status readiness = readiness_.Check();
  stats.set_ready(readiness.ok());
  const absl::StatusOr<compiler::Identity> nvrtc = compiler_.Identify(compiler::Backend::kNvrtc);
  AddProblem(nvrtc.ok() ? nvrtc->caveat : std::string{nvrtc.status().message()}, stats);
  if (nvrtc.ok()) AddProblem(std::string{readiness.message()}, stats);
  const CompileQueue::Load load = provider_.load();
  stats.set_queue_depth(load.queued);
  stats.set_running_compiles(load.running);
  AddCounters(provider_.counters(), stats);
  commands_.AddTo(stats);
  for (auto& count : calls_.List()) *stats.add_calls() = std::move(count);
  if (request.probe_remote() && tiers_.remote) tiers_.remote->Ping();
  AddTiers(tiers_, stats);
  if (request.probe_compilers()) AddCompilers(compiler_, stats);
  return stats;
}

}  // namespace kiln::daemon
