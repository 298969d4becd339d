#include "daemon/main/metrics.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace kiln::daemon {
namespace {

prometheus::MetricFamily CallsFamily(const v1::StatsResponse& stats) {
  prometheus::MetricFamily family = {"kiln_calls_total",
                                     "Calls that the deep_gemm stand-in served or forwarded.",
                                     prometheus::MetricType::Counter};
  for (const auto& count : stats.calls()) {
    prometheus::ClientMetric& series = family.metric.emplace_back();
    series.label = {{"function", count.function()},
                    {"outcome", count.reason().empty() ? "served" : "forwarded"},
                    {"reason", count.reason()}};
    series.counter.value = static_cast<double>(count.calls());
  }
  return family;
}

class StatsCollector : public prometheus::Collectable {
 public:
  explicit StatsCollector(Monitor& monitor) : monitor_(monitor) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const v1::StatsResponse stats = monitor_.Stats({});
    std::vector<prometheus::MetricFamily> families;
    const auto counter = [&](const char* name, auto value, const char* help) {
      families.push_back(
          {absl::StrCat("kiln_", name, "_total"), help, prometheus::MetricType::Counter, {{}}});
      families.back().metric[0].counter.value = static_cast<double>(value);
    };
    const auto gauge = [&](const char* name, auto value, const char* help) {
      families.push_back({absl::StrCat("kiln_", name), help, prometheus::MetricType::Gauge, {{}}});
      families.back().metric[0].gauge.value = static_cast<double>(value);
    };
    counter("hits", stats.hits(), "Cubins served from the store or a bundle.");
    counter("bundle_hits", stats.bundle_hits(), "Cubins served from a bundle file.");
    counter("misses", stats.misses(), "Cubins asked for and not at hand.");
    counter("launch_path_requests", stats.launch_path_requests(), "Calls that held up a launch.");
    counter("launch_path_misses", stats.launch_path_misses(), "Misses that held up a launch.");
    counter("compiles", stats.compiles(), "Cubins built.");
    counter("compile_failures", stats.compile_failures(), "Compiles that gave no cubin.");
    counter("compile_seconds", static_cast<double>(stats.compile_microseconds()) / 1e6,
            "Time spent building cubins.");
    counter("pch_hits", stats.pch_hits(), "Compiles that used a precompiled header.");
    counter("remote_hits", stats.remote_hits(), "Misses filled by the fleet cache.");
    counter("remote_errors", stats.remote_errors(), "Failed exchanges with the fleet cache.");
    counter("remote_rejections", stats.remote_rejections(), "Fleet entries with a bad signature.");
    counter("evictions", stats.evictions(), "Entries evicted.");
    counter("repairs", stats.repairs(), "Damaged entries and databases set aside.");
    counter("store_errors", stats.store_errors(), "Failed reads and writes of the store.");
    counter("refusals", stats.refusals(), "Requests refused by a full queue.");
    counter("commands", stats.commands(), "Other JITs' compiles that ran.");
    counter("command_hits", stats.command_hits(), "Other JITs' compiles that were spared.");
    counter("saved_seconds", stats.seconds_saved(), "Time that the spared compiles had taken.");
    families.push_back(CallsFamily(stats));
    gauge("ready", stats.ready(), "1 if a miss can be compiled, or the node serves only bundles.");
    gauge("workers", stats.workers(), "Compiles that can run at once.");
    gauge("queue_depth", stats.queue_depth(), "Compiles waiting for a worker.");
    gauge("running_compiles", stats.running_compiles(), "Compiles under way.");
    gauge("running_commands", stats.running_commands(), "Other JITs' compiles under a lease.");
    gauge("queued_commands", stats.queued_commands(), "Other JITs' compiles waiting for room.");
    gauge("store_entries", stats.entries(), "Cubins in the store.");
    gauge("store_bytes", stats.bytes(), "Size of the store's entries.");
    gauge("store_max_bytes", stats.max_bytes(), "The store's cap.");
    gauge("store_disk_bytes", stats.disk_bytes(), "Size of the database's files.");
    gauge("resident_bytes", stats.resident_bytes(), "Memory of the daemon without its workers.");
    return families;
  }

 private:
  Monitor& monitor_;
};

struct MetricsServer {
  MetricsServer(Monitor& monitor, const std::string& endpoint)
      : collector(std::make_shared<StatsCollector>(monitor)), exposer(endpoint) {
    exposer.RegisterCollectable(collector);
  }

  std::shared_ptr<StatsCollector> collector;
  prometheus::Exposer exposer;
};

}  // namespace

absl::StatusOr<std::shared_ptr<void>> ServeMetrics(Monitor& monitor, const std::string& address,
                                                   int port) {
  const std::string endpoint = absl::StrCat(address, ":", port);
  try {
    auto server = std::make_shared<MetricsServer>(monitor, endpoint);
    log::Info("metrics",
              {{"address", address}, {"port", server->exposer.GetListeningPorts().at(0)}});
    return std::shared_ptr<void>(server);
  } catch (const std::exception&) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot serve metrics on ", endpoint,
                     ": the port is taken or the address is not this node's"));
  }
}

}  // namespace kiln::daemon
