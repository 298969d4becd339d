#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "daemon/compiler/driver.h"
#include "daemon/compiler/pch_cache.h"
#include "daemon/compiler/versions.h"

namespace kiln::compiler {
namespace {

// Older versions refuse the options that they lack, and do the right thing without them.
std::vector<std::string> NvrtcOptions(const Job& job, int version) {
  std::vector<std::string> options = CompilerFlags(job);
  if (version < kFirstWithMinimal) std::erase(options, "--minimal");
  if (version < kFirstWithOwnCache) {
    std::erase(options, "--frandom-seed=1");
  } else {
    options.emplace_back("--no-cache");  // NVRTC's own cache would initialise the GPU driver.
  }
  if (job.user) {
    options.emplace_back("--no-source-include");
    for (const auto& [name, value] : job.user->defines) {
      options.push_back(absl::StrCat("--define-macro=", name, "=", value));
    }
  }
  for (const std::string& directory : IncludeDirectoriesOf(job)) {
    options.push_back("--include-path=" + directory);
  }
  return options;
}

// NVRTC does not notice that a header has changed, so the key covers the content of them all.
// Blank lines do not count: files that differ only in their opening comments share a header.
std::string PchKey(const Job& job, const wire::NvrtcProgram& program) {
  Sha256 hash;
  for (const auto* fields :
       {&program.options(), &program.header_names(), &program.header_contents()}) {
    hash.AddField(absl::StrCat(fields->size()));
    for (const std::string& field : *fields) hash.AddField(field);
  }
  hash.AddField(job.user && job.user->include_path ? job.user->include_path->digest() : "");
  for (const absl::string_view line : absl::StrSplit(job.prefix, '\n', absl::SkipWhitespace())) {
    hash.AddField(line);
  }
  return hash.Finish();
}

// The prefix, the mark that ends a precompiled header, and a correction for the mark's lines.
std::string MarkedPrefix(const Job& job) {
  const auto lines = std::count(job.prefix.begin(), job.prefix.end(), '\n');
  return absl::StrCat(job.prefix, "\n#pragma nv_hdrstop\n#line ", lines + 1, "\n");
}

class NvrtcDriver final : public Driver {
 public:
  explicit NvrtcDriver(const DriverContext& context)
      : context_(context), pchs_(context.options.pch_budget_bytes) {}

  absl::StatusOr<Installation> Probe() override {
    const std::string& library = context_.toolkit.nvrtc_library;
    if (library.empty()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "NVRTC ", VersionName(kOldestToolkit), " or later is needed, and none was found in ",
          context_.toolkit.searched,
          ": install the CUDA toolkit or the nvidia-cuda-nvrtc wheel, or pass --toolkit"));
    }
    KILN_ASSIGN_OR_RETURN(const wire::Hello hello, context_.pool.Hello());
    if (!hello.nvrtc_error().empty()) return absl::FailedPreconditionError(hello.nvrtc_error());
    Installation found{"NVRTC", hello.nvrtc_version(), {library}};
    if (!hello.nvrtc_builtins_library().empty()) {
      found.binaries.push_back(hello.nvrtc_builtins_library());
    }
    return found;
  }

  absl::StatusOr<Compiled> Compile(const Job& job, const Installation& installation,
                                   Deadline deadline) override {
    const wire::Task task = PlainTask(job, installation.version);
    if (job.backend == Backend::kNvrtc && installation.version >= kFirstWithPch &&
        !job.prefix.empty()) {
      KILN_ASSIGN_OR_RETURN(std::optional<Compiled> compiled, CompileWithPch(job, task, deadline));
      if (compiled) return *std::move(compiled);
    }
    KILN_ASSIGN_OR_RETURN(wire::Result result,
                          context_.pool.Run(task, WorkerUseFor(job), deadline));
    return Compiled{std::move(result)};
  }

 private:
  wire::Task PlainTask(const Job& job, int version) const {
    wire::Task task;
    wire::NvrtcProgram& program = *task.mutable_nvrtc();
    program.set_name(job.user ? job.user->file_name : "kernel.cu");
    program.set_source(job.prefix + job.body);
    if (job.headers) {
      for (const auto& [name, content] : *job.headers) {
        program.add_header_names(name);
        program.add_header_contents(content);
      }
    }
    for (const std::string& option : NvrtcOptions(job, version)) program.add_options(option);
    if (!job.user) return task;

    program.set_want_ptx(true);
    for (const std::string& kernel : job.user->kernels) program.add_name_expressions(kernel);
    if (context_.confine) {
      wire::Sandbox& sandbox = *task.mutable_sandbox();
      for (const std::string& path : IncludeDirectoriesOf(job)) sandbox.add_readable(path);
    }
    return task;
  }

  // Gives nothing if the job is to be compiled without a header: trouble with one costs only time.
  absl::StatusOr<std::optional<Compiled>> CompileWithPch(const Job& job, wire::Task task,
                                                         Deadline deadline) {
    const std::string key = PchKey(job, task.nvrtc());
    auto [pch, caller_builds] = pchs_.Find(key);
    if (caller_builds) {
      const absl::StatusOr<std::shared_ptr<const Pch>> built = BuildPch(job, task, deadline);
      pch = built.value_or(nullptr);
      pchs_.Finish(key, pch);
      if (IsOverLimit(built.status())) return built.status();
    }
    if (pch == nullptr) return std::nullopt;

    task.mutable_nvrtc()->set_source(MarkedPrefix(job) + job.body);
    task.mutable_nvrtc()->add_options("--use-pch=" + pch->path());
    if (task.has_sandbox()) task.mutable_sandbox()->add_readable(pch->path());
    absl::StatusOr<wire::Result> result = context_.pool.Run(task, WorkerUseFor(job), deadline);
    if (IsOverLimit(result.status())) return result.status();
    // Only the log tells whether NVRTC took the header.
    if (result.ok() && absl::StrContains(result->log(), ": using precompiled header file ")) {
      return Compiled{*std::move(result), !caller_builds};
    }
    pchs_.Discard(key, *pch);
    return std::nullopt;
  }

  // Compiles the prefix alone, so that what clients share depends on nothing outside its key.
  absl::StatusOr<std::shared_ptr<const Pch>> BuildPch(const Job& job, wire::Task task,
                                                      Deadline deadline) {
    KILN_ASSIGN_OR_RETURN(auto directory, ScratchDirectory::Create(context_.scratch_directory));
    auto pch = std::make_shared<Pch>(Pch{std::move(directory)});
    wire::NvrtcProgram& program = *task.mutable_nvrtc();
    program.set_source(MarkedPrefix(job));
    program.clear_name_expressions();
    program.set_want_ptx(false);
    program.add_options("--create-pch=" + pch->path());
    if (task.has_sandbox()) task.mutable_sandbox()->add_writable(pch->directory.path());

    KILN_ASSIGN_OR_RETURN(const wire::Result result,
                          context_.pool.Run(task, WorkerUseFor(job), deadline));
    KILN_RETURN_IF_ERROR(CheckHeadersUnchanged(job));
    pch->stamp = FileStamp::Of(pch->path());
    if (result.outcome() != wire::Result::SUCCEEDED || pch->stamp.size == 0) return nullptr;
    return pch;
  }

  // Trying again without a header would only meet the same limit.
  static bool IsOverLimit(const absl::Status& status) {
    return absl::IsDeadlineExceeded(status) || absl::IsResourceExhausted(status);
  }

  const DriverContext& context_;
  PchCache pchs_;
};

}  // namespace

std::unique_ptr<Driver> MakeNvrtcDriver(const DriverContext& context) {
  return std::make_unique<NvrtcDriver>(context);
}

}  // namespace kiln::compiler
