#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/cuda_version.h"
#include "client/tools/cli/commands.h"
#include "client/tools/harness/gpu.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::tools::cli {
namespace {

// A warning limits what Kiln can do here; a failure stops kernels from being served or launched.
constexpr const char* kPassed = "ok";
constexpr const char* kWarning = "warning";
constexpr const char* kFailed = "failed";

constexpr const char* kArchWithoutGpu = "sm_90a";

struct Finding {
  std::string subject;
  std::string verdict;
  // This says what was found, and unless all is well how to mend it.
  std::string detail;
};

using Findings = std::vector<Finding>;

void CheckDaemon(const v1::StatsResponse& stats, Findings& findings) {
  const std::string daemon =
      absl::StrCat("kilnd ", stats.version(), " with ", Count(stats.workers(), "worker"));
  if (!stats.ready()) {
    findings.push_back(
        {"daemon", kFailed,
         daemon + " is not ready: give it a CUDA toolkit that works (--toolkit) or a --bundle"});
  } else if (stats.version() != KILN_VERSION) {
    findings.push_back(
        {"daemon", kWarning,
         daemon + ", but this is kiln " KILN_VERSION ": restart it after an upgrade"});
  } else {
    findings.push_back({"daemon", kPassed, daemon});
  }
  for (const std::string& problem : stats.problems()) {
    findings.push_back({"daemon", kWarning, problem});
  }
  findings.push_back({"permissions", kPassed,
                      stats.caller_is_admin()
                          ? "you may compile and administer"
                          : "you may compile; import, gc and the like need kilnd's --admin-group"});
  for (const auto& compiler : stats.compilers()) {
    const bool usable = compiler.problem().empty();
    findings.push_back(
        {compiler.name(), usable ? kPassed : kWarning,
         usable ? "CUDA " + CudaVersionName(compiler.toolkit_version()) : compiler.problem()});
  }
  if (stats.repairs() > 0) {
    findings.push_back({"store", kWarning,
                        absl::StrCat("damage was set aside ", Count(stats.repairs(), "time"),
                                     ": check the disk, then prewarm and pin again")});
  }
  if (stats.remote_rejections() > 0) {
    findings.push_back({"fleet cache", kWarning,
                        absl::StrCat(Count(stats.remote_rejections(), "kernel"),
                                     " had a wrong signature: give every node the same "
                                     "--remote-key-file, and see who else can write there")});
  }
  if (stats.launch_path_misses() > 0) {
    findings.push_back({"prewarming", kWarning,
                        absl::StrCat(Count(stats.launch_path_misses(), "compile"),
                                     " held up a launch: run `kiln prewarm` before serving")});
  }
}

// A driver loads the cubins of any toolkit whose major version is no newer than its own.
Finding CheckDriver(const harness::GpuInfo& gpu, const v1::StatsResponse& stats) {
  int toolkit = 0;
  for (const auto& compiler : stats.compilers()) {
    toolkit = std::max(toolkit, compiler.toolkit_version());
  }
  const std::string driver = "CUDA " + CudaVersionName(gpu.driver_version);
  if (gpu.driver_version / 1000 >= toolkit / 1000) return {"driver", kPassed, driver};
  return {"driver", kFailed,
          absl::StrCat(driver, " cannot load cubins of CUDA ", CudaVersionName(toolkit),
                       ": upgrade the driver, or give kilnd an older --toolkit")};
}

Finding CheckCompile(Daemon& daemon, const v1::StatsResponse& stats, const std::string& arch) {
  v1::StatsRequest request;
  request.set_probe_arch(arch);
  const auto probed = daemon.Call<v1::StatsResponse>(request);
  if (!probed.ok()) return {"compile", kFailed, std::string{probed.status().message()}};
  if (probed->probe_failure().empty()) return {"compile", kPassed, "built a kernel for " + arch};
  const bool serves_only_bundles =
      stats.ready() && !stats.compilers().empty() && !stats.compilers(0).problem().empty();
  return {"compile", serves_only_bundles ? kWarning : kFailed, probed->probe_failure()};
}

// The daemon knows which archs it has kernels for, and which target it builds for each.
void CheckArch(Daemon& daemon, const harness::GpuInfo& gpu,
               const absl::StatusOr<v1::StatsResponse>& stats, Findings& findings) {
  const std::string card =
      absl::StrCat(gpu.model, ", sm_", gpu.capability, ", ", gpu.sm_count, " SMs");
  if (!stats.ok()) {
    findings.push_back({"gpu", kPassed, card});
    return;
  }
  v1::GetPlanRequest request;
  v1::RequestKey& key = *request.mutable_key();
  key.set_arch(absl::StrCat("sm_", gpu.capability));
  key.set_dtype("bf16");
  key.mutable_shape()->set_n(128);
  key.mutable_shape()->set_k(128);
  if (const auto plan = daemon.Call<v1::GetPlanResponse>(request); plan.ok()) {
    findings.push_back({"gpu", kPassed, card});
    findings.push_back(CheckCompile(daemon, *stats, plan->key().arch()));
  } else {
    findings.push_back({"gpu", kFailed, absl::StrCat(card, ": ", plan.status().message())});
  }
}

Findings Examine(Daemon& daemon) {
  Findings findings;
  v1::StatsRequest request;
  request.set_probe_compilers(true);
  request.set_probe_remote(true);
  const auto stats = daemon.Call<v1::StatsResponse>(request);
  if (stats.ok()) {
    findings.push_back(
        {"socket", kPassed,
         daemon.socket() + (daemon.is_private() ? " (private, as the node has no service)" : "")});
    CheckDaemon(*stats, findings);
  } else {
    findings.push_back({absl::IsPermissionDenied(stats.status()) ? "permissions" : "socket",
                        kFailed, std::string{stats.status().message()}});
  }

  const absl::StatusOr<harness::GpuInfo> gpu = harness::DescribeGpu();
  if (gpu.ok()) {
    findings.push_back(CheckDriver(*gpu, stats.value_or(v1::StatsResponse())));
    CheckArch(daemon, *gpu, stats, findings);
  } else {
    findings.push_back(
        {"gpu", absl::IsNotFound(gpu.status()) ? kWarning : kFailed,
         absl::StrCat(gpu.status().message(),
                      "; compiling needs none, but to launch, install NVIDIA's driver and check "
                      "nvidia-smi and CUDA_VISIBLE_DEVICES")});
    if (stats.ok()) findings.push_back(CheckCompile(daemon, *stats, kArchWithoutGpu));
  }
  return findings;
}

class DoctorCommand : public Command {
 public:
  absl::Status Run(const Context& context) override {
    std::vector<Json> checks;
    std::vector<Row> rows;
    int64_t failures = 0;
    for (const auto& [subject, verdict, detail] : Examine(context.daemon)) {
      checks.push_back(Json::object({{"check", subject}, {"result", verdict}, {"detail", detail}}));
      rows.push_back({subject, verdict, detail});
      if (verdict == kFailed) ++failures;
    }
    context.json ? PrintJson(Json::object({{"ok", failures == 0}, {"checks", checks}}))
                 : PrintTable({"check", "result", "detail"}, rows);
    if (failures == 0) return absl::OkStatus();
    return absl::FailedPreconditionError(Count(failures, "check") + " failed");
  }
};

}  // namespace

std::unique_ptr<Command> MakeDoctorCommand() { return std::make_unique<DoctorCommand>(); }

}  // namespace kiln::tools::cli
