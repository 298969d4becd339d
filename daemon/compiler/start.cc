#include "daemon/compiler/start.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/cuda_version.h"
#include "base/status_macros.h"
#include "daemon/compiler/arguments.h"
#include "daemon/compiler/cores.h"
#include "daemon/compiler/installed.h"
#include "daemon/compiler/output.h"
#include "daemon/compiler/reports.h"
#include "daemon/compiler/scratch.h"
#include "daemon/compiler/versions.h"
#include "daemon/compiler/worker/sandbox.h"

namespace kiln::compiler {
namespace {

// The codes of file errors mean other things to clients, who would retry a full disk for ever.
absl::Status WithLastingCode(const absl::Status& status) {
  const bool misleads =
      absl::IsUnavailable(status) || absl::IsNotFound(status) || absl::IsPermissionDenied(status);
  return misleads ? absl::InternalError(status.message()) : status;
}

absl::Status TargetError(const std::string& arch, const Installation& installation) {
  const int first = FirstToolkitFor(arch);
  return absl::FailedPreconditionError(absl::StrCat(
      installation.name, " ", CudaVersionName(installation.version), " cannot compile for ", arch,
      first > installation.version
          ? absl::StrCat(", which needs CUDA ", CudaVersionName(first), " or later: install that")
          : ": check the name, or install a version of CUDA that has this target",
      ", and give it to kilnd with --toolkit"));
}

absl::StatusOr<Output> CompileOnce(const Job& job, Tool& tool, Deadline deadline) {
  absl::StatusOr<Tool::Compiled> compiled = tool.Compile(job, deadline);
  if (!tool.Intact()) {
    return absl::UnavailableError(tool.installation().name +
                                  " was replaced during the compile: ask again");
  }
  if (!compiled.ok()) return WithLastingCode(compiled.status());
  KILN_RETURN_IF_ERROR(CheckHeadersUnchanged(job));
  if (compiled->result.outcome() != wire::Result::SUCCEEDED) {
    const std::string& log = compiled->result.log();
    if (HasLine(log, {"nvrtc: error: invalid value for --gpu-architecture*",
                      "nvcc fatal *: Unsupported gpu architecture*"})) {
      return TargetError(job.arch, tool.installation());
    }
    return absl::InvalidArgumentError(ErrorLog(log));
  }
  KILN_ASSIGN_OR_RETURN(Output output, MakeOutput(job, std::move(compiled->result)));
  output.used_pch = compiled->used_pch;
  return output;
}

absl::StatusOr<Output> CompileSomeReading(const Job& job, Tool& tool, Deadline deadline) {
  std::string log;
  for (const Job& reading : Readings(job)) {
    absl::StatusOr<Output> output = CompileOnce(reading, tool, deadline);
    if (!absl::IsInvalidArgument(output.status())) return output;
    const absl::string_view rejection = output.status().message();
    log = std::string(log.empty() ? rejection : MoreTellingLog(log, rejection));
  }
  return absl::InvalidArgumentError(log);
}

std::string Caveat(Backend backend, const Tool& tool) {
  const int version = tool.installation().version;
  std::vector<std::string> caveats = {tool.missing_headers()};
  if (backend == Backend::kNvrtc && version < kFirstWithPch) {
    caveats.push_back(absl::StrCat("NVRTC ", CudaVersionName(version),
                                   " compiles without precompiled headers, which need ",
                                   CudaVersionName(kFirstWithPch)));
  }
  std::erase(caveats, "");
  return absl::StrJoin(caveats, "; ");
}

class ProcessCompiler final : public Compiler {
 public:
  explicit ProcessCompiler(const Options& options)
      : options_(options),
        digests_(options.directory + "/digests"),
        nvrtc_(Backend::kNvrtc, options, digests_),
        nvcc_(Backend::kNvcc, options, digests_) {}

  absl::StatusOr<Identity> Identify(Backend backend) override {
    KILN_ASSIGN_OR_RETURN(const auto tool, ToolFor(backend));
    return Identity{.build = tool->build(),
                    .toolkit_version = tool->installation().version,
                    .caveat = Caveat(backend, *tool),
                    .binaries = tool->build(),
                    .toolkit_headers = tool->toolkit().include_directories,
                    .system_headers = tool->installation().system_headers};
  }

  absl::StatusOr<Output> Compile(const Job& job) override {
    if (job.untrusted && !CanConfine() && !options_.allow_unconfined) {
      return absl::PermissionDeniedError(
          "this kernel has no Landlock to confine the compiler, so kilnd refuses users' sources; "
          "the operator can allow them with --user-sources=unconfined");
    }
    KILN_ASSIGN_OR_RETURN(const auto tool, ToolFor(job.backend));
    if (FirstToolkitFor(job.arch) > tool->installation().version) {
      return TargetError(job.arch, tool->installation());
    }
    const Clock::time_point start = Clock::now();
    KILN_ASSIGN_OR_RETURN(Output output, CompileSomeReading(job, *tool, start + options_.deadline));
    output.duration = std::chrono::ceil<std::chrono::microseconds>(Clock::now() - start);
    output.binaries = tool->build();
    return output;
  }

  int workers() const override { return options_.workers; }

  void ForgetUsersHeaders() override {
    if (const auto tool = nvrtc_.Current(); tool.ok()) {
      (*tool)->ForgetUsersHeaders();
    }
  }

 private:
  absl::StatusOr<std::shared_ptr<Tool>> ToolFor(Backend backend) {
    auto tool = (backend == Backend::kNvcc ? nvcc_ : nvrtc_).Current();
    if (!tool.ok()) return WithLastingCode(tool.status());
    return tool;
  }

  const Options options_;
  FileDigests digests_;
  Installed nvrtc_;
  Installed nvcc_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Compiler>> StartCompiler(const Options& options) {
  if (options.directory.empty())
    return absl::InvalidArgumentError("the compiler needs a directory");
  std::error_code error;
  Options resolved = options;
  resolved.workers = options.workers > 0 ? options.workers : AvailableCores();
  resolved.directory = std::filesystem::absolute(options.directory, error);
  // A full or read-only disk is no reason not to start: NVRTC can work without it.
  std::filesystem::remove_all(ScratchRoot(resolved.directory), error);
  std::filesystem::create_directories(ScratchRoot(resolved.directory), error);
  return std::make_unique<ProcessCompiler>(resolved);
}

}  // namespace kiln::compiler
