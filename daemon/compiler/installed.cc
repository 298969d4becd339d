#include "daemon/compiler/installed.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "daemon/compiler/scratch.h"
#include "daemon/compiler/versions.h"
#include "daemon/compiler/worker/sandbox.h"

namespace kiln::compiler {
namespace {

constexpr std::chrono::seconds kSearchInterval(2);

const std::string& ProgramOf(Backend backend, const Toolkit& toolkit) {
  return backend == Backend::kNvcc ? toolkit.nvcc : toolkit.nvrtc_library;
}

wire::Setup SetupFor(Backend backend, const Toolkit& toolkit, const Options& options) {
  wire::Setup setup;
  if (backend != Backend::kNvcc) setup.set_nvrtc_library(toolkit.nvrtc_library);
  setup.set_scratch_directory(ScratchRoot(options.directory));
  setup.set_memory_limit_bytes(options.memory_limit_bytes);
  return setup;
}

absl::Status NoneFoundError(Backend backend, const std::string& location) {
  const bool nvcc = backend == Backend::kNvcc;
  return absl::FailedPreconditionError(
      absl::StrCat(nvcc ? "NVCC " : "NVRTC ", VersionName(kOldestToolkit),
                   " or later is needed, and none was found in ",
                   absl::StrJoin(ToolkitLocations(location), ", "),
                   ": install the CUDA toolkit or the nvidia-cuda-", nvcc ? "nvcc" : "nvrtc",
                   " wheel, or pass --toolkit"));
}

}  // namespace

Toolchain::Toolchain(Backend backend, const Toolkit& toolkit, const Options& options)
    : pool_(options, SetupFor(backend, toolkit, options)),
      context_{options, toolkit, ScratchRoot(options.directory), CanConfine(), pool_},
      driver_(backend == Backend::kNvcc ? MakeNvccDriver(context_) : MakeNvrtcDriver(context_)),
      missing_headers_(MissingHeaders(toolkit)) {
  // This stamp precedes the load, so that an upgrade between the load and the digest is noticed.
  const std::string& program = ProgramOf(backend, toolkit);
  stamps_.emplace_back(program, FileStamp::Of(program));
}

absl::StatusOr<std::shared_ptr<Toolchain>> Toolchain::Open(Backend backend, const Toolkit& toolkit,
                                                           const Options& options,
                                                           FileDigests& digests) {
  auto toolchain = std::make_shared<Toolchain>(backend, toolkit, options);
  KILN_ASSIGN_OR_RETURN(toolchain->installation_, toolchain->driver_->Probe());
  const Installation& found = toolchain->installation_;
  if (found.version < kOldestToolkit) {
    return absl::FailedPreconditionError(
        absl::StrCat(found.binaries.front(), " is ", found.name, " ", VersionName(found.version),
                     ", and ", VersionName(kOldestToolkit), " or later is needed"));
  }
  Sha256 build;
  for (const auto* paths : {&found.binaries, &found.implicit_headers}) {
    for (const std::string& path : *paths) {
      const FileStamp stamp = FileStamp::Of(path);
      KILN_ASSIGN_OR_RETURN(const std::string digest, digests.Digest(path, stamp));
      build.AddField(digest);
      toolchain->stamps_.emplace_back(path, stamp);
    }
  }
  digests.Save();
  toolchain->build_ = build.Finish();
  return toolchain;
}

bool Toolchain::Intact() const {
  return std::ranges::all_of(
      stamps_, [](const auto& file) { return FileStamp::Of(file.first) == file.second; });
}

// CUDA keeps cubins compatible within a major version.
bool Toolchain::LocalDriverLoadsItsCode() {
  wire::Task task;
  task.mutable_ask_driver();
  const absl::StatusOr<wire::Result> answer =
      pool_.Run(task, WorkerPool::Use::kDisposable, Clock::now() + std::chrono::seconds(30));
  return !answer.ok() || answer->driver_version() == 0 ||
         answer->driver_version() / 1000 >= installation_.version / 1000;
}

absl::StatusOr<std::shared_ptr<Toolchain>> Installed::Current() {
  const std::lock_guard lock(mutex_);
  if (IsOutdated()) {
    chosen_ = Choose();
    next_search_ = Clock::now() + kSearchInterval;
  }
  return chosen_;
}

bool Installed::IsOutdated() {
  // Any error but the lack of a compiler is a passing failure to look.
  if (chosen_.ok() ? !(*chosen_)->Intact() : !absl::IsFailedPrecondition(chosen_.status())) {
    return true;
  }
  if (Clock::now() < next_search_) return false;
  next_search_ = Clock::now() + kSearchInterval;
  if (!chosen_.ok()) return true;
  // A toolkit can also gain or lose parts, such as a wheel of headers.
  const Toolkit now = ToolkitAt((*chosen_)->toolkit().root);
  return now != (*chosen_)->toolkit() || MissingHeaders(now) != (*chosen_)->missing_headers();
}

// The first that works and suits the driver, with its headers if possible: a runtime image has an
// NVRTC but none. Failing that, one that is too new for the driver can still fill bundles.
absl::StatusOr<std::shared_ptr<Toolchain>> Installed::Choose() {
  std::vector<Toolkit> toolkits = FindToolkits(options_.toolkit);
  std::erase_if(toolkits, [&](const Toolkit& each) { return ProgramOf(backend_, each).empty(); });
  if (toolkits.empty()) return NoneFoundError(backend_, options_.toolkit);
  std::ranges::stable_partition(toolkits,
                                [](const Toolkit& each) { return MissingHeaders(each).empty(); });

  std::shared_ptr<Toolchain> too_new;
  absl::Status first_failure;
  for (const Toolkit& toolkit : toolkits) {
    absl::StatusOr<std::shared_ptr<Toolchain>> opened =
        Toolchain::Open(backend_, toolkit, options_, digests_);
    first_failure.Update(opened.status());
    if (!opened.ok()) continue;
    if (toolkits.size() == 1 || (*opened)->LocalDriverLoadsItsCode()) return opened;
    if (too_new == nullptr) too_new = *std::move(opened);
  }
  if (too_new != nullptr) return too_new;
  return first_failure;
}

}  // namespace kiln::compiler
