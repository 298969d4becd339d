#include <malloc.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "daemon/build/compile_budget.h"
#include "daemon/compiler/cores.h"
#include "daemon/main/config.h"
#include "daemon/main/listener.h"
#include "daemon/main/metrics.h"
#include "daemon/main/open_tiers.h"
#include "daemon/main/server.h"
#include "daemon/main/service_socket.h"
#include "daemon/main/state_directory.h"
#include "proto/toolkit_query.h"

namespace kiln::daemon {
namespace {

using Seconds = std::chrono::duration<double>;

struct Stop {
  const char* cause;
  bool successor_expected = false;
};

// Clients start such a daemon whenever they find none.
bool RunsOnDemand(const Config& config) { return config.idle_exit_seconds > 0; }

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

// This runs before any thread starts, since threads inherit the signal mask.
void PrepareProcess() {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is one more full disk.
  // Debian's Abseil tracks lock order by default, so gRPC's every lock would take one global one.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Each client holds a descriptor.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 65536));
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

// Waits out one beat of the main thread. Returns the stop signal that came instead, or 0.
int Beat(Seconds length) {
  sd_notify(0, "WATCHDOG=1");
  const sigset_t signals = StopSignals();
  const timespec timeout = absl::ToTimespec(absl::Seconds(length.count()));
  return std::max(sigtimedwait(&signals, nullptr, &timeout), 0);
}

void ReportReadiness(const absl::Status& readiness) {
  if (readiness.ok()) {
    sd_notify(0, "STATUS=Serving");
  } else {
    log::Error("not_ready", {{"cause", readiness.message()}});
    sd_notifyf(0, "STATUS=Not ready: %s", absl::CEscape(readiness.message()).c_str());
  }
}

// Returns why it is time to stop, or nothing if the socket is lost. Each round takes the locks of
// the gate and the queue, and of the store if it is in use, so a daemon that is stuck on one stops
// feeding the watchdog.
std::optional<Stop> KeepHouse(const Config& config, const ServiceSocket& socket, Server& server,
                              Tiers& tiers) {
  Seconds beat(0.5);
  if (uint64_t microseconds = 0; sd_watchdog_enabled(0, &microseconds) > 0) {
    beat = std::min<Seconds>(beat, std::chrono::microseconds(microseconds / 3));
  }
  std::optional<absl::Status> reported;
  bool trimmed = false;
  while (!socket.Lost()) {
    if (const absl::Status readiness = server.UpdateHealth(); readiness != reported) {
      ReportReadiness(readiness);
      reported = readiness;
    }
    tiers.Flush();
    const Seconds idle = server.IdleTime();
    if (RunsOnDemand(config) && idle.count() >= config.idle_exit_seconds) return Stop{"idle"};
    // Gives back what a burst of requests has left in the allocator.
    const bool quiet = idle > Seconds(1);
    if (quiet && !trimmed) malloc_trim(0);
    trimmed = quiet;
    // Supervisors restart a daemon with SIGTERM. SIGINT comes from a person, or from Admin.Stop.
    if (const int signal = Beat(beat)) {
      return Stop{"signal", signal == SIGTERM && !RunsOnDemand(config)};
    }
  }
  return std::nullopt;
}

absl::StatusOr<Stop> Serve(const Config& config, ServiceSocket& socket, Server& server,
                           Tiers& tiers) {
  for (;;) {
    {
      const Listener listener(socket.fd(), [&server](int fd) { server.Adopt(fd); });
      if (const std::optional<Stop> stop = KeepHouse(config, socket, server, tiers)) return *stop;
    }
    log::Warning("socket_lost", {{"socket", config.socket}});
    if (RunsOnDemand(config)) return Stop{"socket_lost"};
    KILN_RETURN_IF_ERROR(socket.Open());
  }
}

// Lets the calls in flight end, unless the time runs out or a second signal comes. New clients are
// waiting meanwhile, so work that no live call needs is left to the next daemon.
void Drain(const Config& config, const ServiceSocket& socket, Server& server) {
  server.BeginDrain();
  const auto deadline = std::chrono::steady_clock::now() + Seconds(config.drain_seconds);
  do {
    socket.RenewAnnouncement();
    server.DropBackgroundWork();
  } while (server.HasCalls() && std::chrono::steady_clock::now() < deadline &&
           Beat(Seconds(0.01)) == 0);
}

absl::Status Run(const Config& config) {
  // This goes last, so that whoever finds the socket gone also finds the state directory free.
  ServiceSocket socket(config.socket, config.socket_group);
  KILN_RETURN_IF_ERROR(socket.TakeActivated());
  while (socket.PredecessorIsLeaving()) {
    if (Beat(Seconds(0.02)) != 0) return absl::OkStatus();
  }
  KILN_ASSIGN_OR_RETURN(const UniqueFd state_lock, LockStateDirectory(config.state_dir));
  KILN_ASSIGN_OR_RETURN(compiler::Headers headers, LoadKernelHeaders(config.kernel_headers));
  const CompileBudget budget = CompileBudget::Within(compiler::AvailableCores(),
                                                     compiler::AvailableMemory(), config.compiler);
  compiler::Options options = config.compiler;
  options.workers = budget.workers;
  options.memory_limit_bytes = budget.compile_memory;
  KILN_ASSIGN_OR_RETURN(const auto compiler, compiler::StartCompiler(options));
  KILN_ASSIGN_OR_RETURN(const auto tiers, OpenTiers(config));
  Server server(config, *tiers, *compiler, std::move(headers),
                {.queue = {.running_sources = budget.running_sources}});
  server.UpdateHealth().IgnoreError();  // KeepHouse reports it.
  std::shared_ptr<void> metrics;
  if (config.metrics_port) {
    KILN_ASSIGN_OR_RETURN(
        metrics, ServeMetrics(server.monitor(), config.metrics_address, *config.metrics_port));
  }

  KILN_RETURN_IF_ERROR(socket.Open());
  log::Info("started", {{"version", KILN_VERSION},
                        {"socket", socket.activated() ? "activated" : config.socket},
                        {"state_dir", config.state_dir},
                        {"workers", budget.workers},
                        {"compile_memory_mib", budget.compile_memory >> 20}});
  const v1::StatsResponse stats = server.monitor().Stats({});
  for (const std::string& problem : stats.problems()) log::Warning("problem", {{"text", problem}});
  sd_notify(0, "READY=1");

  KILN_ASSIGN_OR_RETURN(const Stop stop, Serve(config, socket, server, *tiers));
  socket.AnnounceLeaving(stop.successor_expected);
  log::Info("stopping", {{"cause", stop.cause}});
  sd_notify(0, "STOPPING=1");
  Drain(config, socket, server);
  const bool drained = server.IdleTime() > Seconds::zero();
  server.Disconnect();
  tiers->Flush();
  log::Info("stopped", {{"drained", drained ? "true" : "false"}});
  // All that was acknowledged is stored, and the workers end with this process.
  if (!drained) {
    // People copy store.db without its log. A failure is logged, and loses nothing.
    tiers->database.Checkpoint().IgnoreError();
    socket.Close();
    std::_Exit(EXIT_SUCCESS);
  }
  return absl::OkStatus();
}

absl::Status AnswerToolkitQuery(const std::string& directory) {
  KILN_ASSIGN_OR_RETURN(const auto compiler, compiler::StartCompiler({.directory = directory}));
  KILN_ASSIGN_OR_RETURN(const auto nvrtc, compiler->Identify(compiler::Backend::kNvrtc));
  Sha256 digest;
  digest.AddField(nvrtc.build);
  for (const std::string& headers : nvrtc.toolkit_headers) digest.AddField(headers);
  std::cout << kToolkitAnswerPrefix << digest.Finish() << '\n';
  return absl::OkStatus();
}

}  // namespace
}  // namespace kiln::daemon

int main(int argc, char** argv) {
  kiln::compiler::RunWorkerIfAsked(argc, argv);
  if (argc == 3 && std::string_view(argv[1]) == kiln::kToolkitQueryFlag) {
    return kiln::daemon::AnswerToolkitQuery(argv[2]).ok() ? EXIT_SUCCESS : EXIT_FAILURE;
  }
  const auto parsed = kiln::daemon::ParseConfig(argc, argv);
  const auto* config = std::get_if<kiln::daemon::Config>(&parsed);
  if (config == nullptr) return *std::get_if<int>(&parsed);
  kiln::log::SetLevel(config->log_level);
  kiln::daemon::PrepareProcess();
  const absl::Status status = kiln::daemon::Run(*config);
  if (!status.ok()) kiln::log::Error("cannot_start", {{"cause", status.message()}});
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}
