#include "daemon/compiler/start.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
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
      installation.name, " ", VersionName(installation.version), " cannot compile for ", arch,
      first > installation.version
          ? absl::StrCat(", which needs CUDA ", VersionName(first), " or later: install that")
          : ": check the name, or install a version of CUDA that has this target",
      ", and give it to kilnd with --toolkit"));
}

absl::StatusOr<Output> CompileOnce(const Job& job, Toolchain& toolchain, Deadline deadline) {
  absl::StatusOr<Driver::Compiled> compiled =
      toolchain.driver().Compile(job, toolchain.installation(), deadline);
  if (!toolchain.Intact()) {
    return absl::UnavailableError(toolchain.installation().name +
                                  " was replaced during the compile: ask again");
  }
  if (!compiled.ok()) return WithLastingCode(compiled.status());
  KILN_RETURN_IF_ERROR(CheckHeadersUnchanged(job));
  if (compiled->result.outcome() != wire::Result::SUCCEEDED) {
    const std::string& log = compiled->result.log();
    if (HasLine(log, {"nvrtc: error: invalid value for --gpu-architecture*",
                      "nvcc fatal *: Unsupported gpu architecture*"})) {
      return TargetError(job.arch, toolchain.installation());
    }
    return absl::InvalidArgumentError(ErrorLog(log));
  }
  KILN_ASSIGN_OR_RETURN(Output output, MakeOutput(job, std::move(compiled->result)));
  output.used_pch = compiled->used_pch;
  return output;
}

absl::StatusOr<Output> CompileUserSource(const Job& job, Toolchain& toolchain, Deadline deadline) {
  std::string log;
  for (const Job& reading : Readings(job)) {
    absl::StatusOr<Output> output = CompileOnce(reading, toolchain, deadline);
    if (!absl::IsInvalidArgument(output.status())) return output;
    const absl::string_view rejection = output.status().message();
    log = std::string(log.empty() ? rejection : MoreTellingLog(log, rejection));
  }
  return absl::InvalidArgumentError(log);
}

std::string Caveat(Backend backend, const Toolchain& toolchain) {
  const int version = toolchain.installation().version;
  std::vector<std::string> caveats = {toolchain.missing_headers()};
  if (backend == Backend::kNvrtc && version < kFirstWithPch) {
    caveats.push_back(absl::StrCat("NVRTC ", VersionName(version),
                                   " compiles without precompiled headers, which need ",
                                   VersionName(kFirstWithPch)));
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
    KILN_ASSIGN_OR_RETURN(const auto toolchain, ToolchainFor(backend));
    return Identity{.build = toolchain->build(),
                    .toolkit_version = toolchain->installation().version,
                    .caveat = Caveat(backend, *toolchain),
                    .binaries = toolchain->build(),
                    .toolkit_headers = toolchain->toolkit().include_directories,
                    .system_headers = toolchain->installation().system_headers};
  }

  absl::StatusOr<Output> Compile(const Job& job) override {
    if (job.user && !CanConfine() && !options_.allow_unconfined) {
      return absl::PermissionDeniedError(
          "this kernel has no Landlock to confine the compiler, so kilnd refuses users' sources; "
          "the operator can allow them with --user-sources=unconfined");
    }
    KILN_ASSIGN_OR_RETURN(const auto toolchain, ToolchainFor(job.backend));
    if (FirstToolkitFor(job.arch) > toolchain->installation().version) {
      return TargetError(job.arch, toolchain->installation());
    }
    const Clock::time_point start = Clock::now();
    const auto compile = job.user ? CompileUserSource : CompileOnce;
    KILN_ASSIGN_OR_RETURN(Output output, compile(job, *toolchain, start + options_.deadline));
    output.duration = std::chrono::ceil<std::chrono::microseconds>(Clock::now() - start);
    output.binaries = toolchain->build();
    return output;
  }

  int workers() const override { return options_.workers; }

  void ForgetUsersHeaders() override {
    if (const auto toolchain = nvrtc_.Current(); toolchain.ok()) {
      (*toolchain)->driver().ForgetUsersHeaders();
    }
  }

 private:
  absl::StatusOr<std::shared_ptr<Toolchain>> ToolchainFor(Backend backend) {
    auto toolchain = (backend == Backend::kNvcc ? nvcc_ : nvrtc_).Current();
    if (!toolchain.ok()) return WithLastingCode(toolchain.status());
    return toolchain;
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
