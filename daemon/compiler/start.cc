#include "daemon/compiler/start.h"

#include <filesystem>
#include <mutex>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "daemon/compiler/cores.h"
#include "daemon/compiler/driver.h"
#include "daemon/compiler/output.h"
#include "daemon/compiler/reports.h"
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

// A driver, and what it found when first asked.
class Installed {
 public:
  struct Found {
    Installation installation;
    std::string build;
  };

  Installed(std::unique_ptr<Driver> driver, FileDigests& digests)
      : driver_(std::move(driver)), digests_(digests) {}

  Driver& driver() { return *driver_; }

  // Remembers a compiler and the lack of one, but not a passing failure to look.
  absl::StatusOr<const Found*> Find() {
    const std::lock_guard lock(mutex_);
    if (!found_.ok() && !absl::IsFailedPrecondition(found_.status())) found_ = Examine();
    if (!found_.ok()) return WithLastingCode(found_.status());
    return &*found_;
  }

 private:
  absl::StatusOr<Found> Examine() {
    KILN_ASSIGN_OR_RETURN(Installation installation, driver_->Probe());
    if (installation.version < kOldestToolkit) {
      return absl::FailedPreconditionError(
          absl::StrCat(installation.binaries.front(), " is ", installation.name, " ",
                       VersionName(installation.version), ", and ", VersionName(kOldestToolkit),
                       " or later is needed"));
    }
    Sha256 build;
    for (const std::string& path : installation.binaries) {
      KILN_ASSIGN_OR_RETURN(const std::string digest, digests_.Digest(path, FileStamp::Of(path)));
      build.AddField(digest);
    }
    digests_.Save();
    return Found{std::move(installation), build.Finish()};
  }

  const std::unique_ptr<Driver> driver_;
  FileDigests& digests_;
  std::mutex mutex_;
  absl::StatusOr<Found> found_;
};

absl::Status RejectionError(const Job& job, const Installation& installation,
                            const std::string& log) {
  if (absl::StartsWith(log, "nvrtc: error: invalid value for --gpu-architecture") ||
      absl::StartsWith(log, "nvcc fatal   : Unsupported gpu architecture")) {
    return absl::FailedPreconditionError(absl::StrCat(installation.name, " ",
                                                      VersionName(installation.version),
                                                      " cannot compile for ", job.arch));
  }
  return absl::InvalidArgumentError(ErrorLog(log));
}

wire::Setup SetupFor(const Options& options, const Toolkit& toolkit, const std::string& scratch) {
  wire::Setup setup;
  setup.set_nvrtc_library(toolkit.nvrtc_library);
  setup.set_scratch_directory(scratch);
  setup.set_memory_limit_bytes(options.memory_limit_bytes);
  return setup;
}

class ProcessCompiler final : public Compiler {
 public:
  ProcessCompiler(const Options& options, const Toolkit& toolkit, const std::string& scratch)
      : workers_(options.workers > 0 ? options.workers : AvailableCores()),
        digests_(options.directory + "/digests"),
        pool_(options, SetupFor(options, toolkit, scratch)),
        context_{options, toolkit, scratch, CanConfine(), pool_},
        nvrtc_(MakeNvrtcDriver(context_), digests_),
        nvcc_(MakeNvccDriver(context_), digests_) {}

  absl::StatusOr<Identity> Identify(Backend backend) override {
    KILN_ASSIGN_OR_RETURN(const Installed::Found* found, InstalledFor(backend).Find());
    Identity identity{found->build, found->installation.version};
    if (backend == Backend::kNvrtc && identity.toolkit_version < kFirstWithPch) {
      identity.caveat = absl::StrCat("NVRTC ", VersionName(identity.toolkit_version),
                                     " compiles without precompiled headers, which need ",
                                     VersionName(kFirstWithPch));
    }
    return identity;
  }

  absl::StatusOr<Output> Compile(const Job& job) override {
    if (job.user && !context_.confine && !context_.options.allow_unconfined) {
      return absl::PermissionDeniedError(
          "this kernel has no Landlock to confine the compiler, so kilnd refuses users' sources; "
          "the operator can allow them with --user-sources=unconfined");
    }
    Installed& installed = InstalledFor(job.backend);
    KILN_ASSIGN_OR_RETURN(const Installed::Found* found, installed.Find());

    const Clock::time_point start = Clock::now();
    absl::StatusOr<Driver::Compiled> compiled =
        installed.driver().Compile(job, found->installation, start + context_.options.deadline);
    if (!compiled.ok()) return WithLastingCode(compiled.status());
    KILN_RETURN_IF_ERROR(CheckHeadersUnchanged(job));
    if (compiled->result.outcome() != wire::Result::SUCCEEDED) {
      return RejectionError(job, found->installation, compiled->result.log());
    }
    KILN_ASSIGN_OR_RETURN(Output output, MakeOutput(job, std::move(compiled->result)));
    output.used_pch = compiled->used_pch;
    output.duration = std::chrono::ceil<std::chrono::microseconds>(Clock::now() - start);
    return output;
  }

  int workers() const override { return workers_; }

 private:
  Installed& InstalledFor(Backend backend) { return backend == Backend::kNvcc ? nvcc_ : nvrtc_; }

  const int workers_;
  FileDigests digests_;
  WorkerPool pool_;
  const DriverContext context_;
  Installed nvrtc_;
  Installed nvcc_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Compiler>> StartCompiler(const Options& options) {
  if (options.directory.empty())
    return absl::InvalidArgumentError("the compiler needs a directory");
  std::error_code error;
  const std::filesystem::path scratch =
      std::filesystem::absolute(options.directory, error) / "scratch";
  // A full or read-only disk is no reason not to start: NVRTC can work without it.
  std::filesystem::remove_all(scratch, error);
  std::filesystem::create_directories(scratch, error);
  return std::make_unique<ProcessCompiler>(options, FindToolkit(options.toolkit), scratch);
}

}  // namespace kiln::compiler
