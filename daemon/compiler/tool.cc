#include "daemon/compiler/tool.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/cuda_version.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "daemon/compiler/scratch.h"
#include "daemon/compiler/versions.h"
#include "daemon/compiler/worker/sandbox.h"

namespace kiln::compiler {
namespace {

wire::Setup SetupFor(Backend backend, const Toolkit& toolkit, const Options& options) {
  wire::Setup setup;
  if (backend != Backend::kNvcc) setup.set_nvrtc_library(toolkit.nvrtc_library);
  setup.set_scratch_directory(ScratchRoot(options.directory));
  setup.set_memory_limit_bytes(options.memory_limit_bytes);
  return setup;
}

}  // namespace

const std::string& ProgramOf(Backend backend, const Toolkit& toolkit) {
  return backend == Backend::kNvcc ? toolkit.nvcc : toolkit.nvrtc_library;
}

Tool::Tool(Backend backend, const Toolkit& toolkit, const Options& options)
    : toolkit_(toolkit),
      scratch_root_(ScratchRoot(options.directory)),
      missing_headers_(MissingHeaders(toolkit)),
      pool_(options, SetupFor(backend, toolkit, options)) {
  // This stamp precedes the load, so that an upgrade between the load and the digest is noticed.
  const std::string& program = ProgramOf(backend, toolkit);
  stamps_.emplace_back(program, FileStamp::Of(program));
}

absl::StatusOr<std::shared_ptr<Tool>> Tool::Open(Backend backend, const Toolkit& toolkit,
                                                 const Options& options, FileDigests& digests) {
  auto tool = (backend == Backend::kNvcc ? MakeNvccTool : MakeNvrtcTool)(toolkit, options);
  KILN_ASSIGN_OR_RETURN(tool->installation_, tool->Probe());
  const Installation& found = tool->installation_;
  if (found.version < kOldestToolkit) {
    return absl::FailedPreconditionError(absl::StrCat(
        found.binaries.front(), " is ", found.name, " ", CudaVersionName(found.version), ", and ",
        CudaVersionName(kOldestToolkit), " or later is needed"));
  }
  Sha256 build;
  for (const auto* paths : {&found.binaries, &found.implicit_headers}) {
    for (const std::string& path : *paths) {
      const FileStamp stamp = FileStamp::Of(path);
      KILN_ASSIGN_OR_RETURN(const std::string digest, digests.Digest(path, stamp));
      build.AddField(digest);
      tool->stamps_.emplace_back(path, stamp);
    }
  }
  digests.Save();
  tool->build_ = build.Finish();
  return tool;
}

bool Tool::Intact() const {
  return std::ranges::all_of(
      stamps_, [](const auto& file) { return FileStamp::Of(file.first) == file.second; });
}

bool Tool::LocalDriverLoadsItsCode() {
  wire::Invocation invocation;
  invocation.mutable_ask_driver();
  const absl::StatusOr<wire::Result> answer =
      pool_.Run(invocation, WorkerPool::Use::kDisposable, Clock::now() + std::chrono::seconds(30));
  return !answer.ok() || DriverLoads(answer->driver_version(), installation_.version);
}

absl::StatusOr<wire::Result> Tool::Invoke(const Job& job, const wire::Invocation& invocation,
                                          Deadline deadline) {
  using enum WorkerPool::Use;
  return pool_.Run(invocation, job.untrusted ? kDisposable : kShared, deadline);
}

bool Tool::Confines(const Job& job) { return job.untrusted && CanConfine(); }

}  // namespace kiln::compiler
