#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "daemon/compiler/driver.h"
#include "daemon/compiler/pch_cache.h"
#include "daemon/compiler/stand_ins.h"
#include "daemon/compiler/versions.h"

namespace kiln::compiler {
namespace {

constexpr char kStandInsFolder[] = "kiln-stand-ins";
constexpr char kOverridesFolder[] = "kiln-overrides";
constexpr char kPreambleName[] = "kiln_preamble.cuh";

// What a user's source finds after all its other headers, and the preamble.
Headers StandInsFor(const Job& job) {
  const bool bare = job.user->preamble == Preamble::kNone;
  Headers headers = bare ? Headers() : StandIns();
  headers[kPreambleName] =
      bare ? "" : PreambleText(job) + DefineDirectives(*job.user, Defines::kLate);
  return headers;
}

Headers OverridesFor(const Job& job) {
  return job.user->preamble == Preamble::kAsNvcc ? Overrides() : Headers();
}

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
    options.insert(options.end(), {absl::StrCat("--pre-include=", kPreambleName),
                                   absl::StrCat("--include-path=", kOverridesFolder),
                                   absl::StrCat("--include-path=", kHeadersFolder)});
    for (const auto& [name, value] : job.user->defines) {
      if (job.user->preamble == Preamble::kNone || ConfiguresCompilersHeaders(name)) {
        options.push_back(absl::StrCat("--define-macro=", name, "=", value));
      }
    }
    for (const auto& tree : TreesOf(job)) options.push_back("--include-path=" + tree->directory());
    options.push_back(absl::StrCat("--include-path=", kStandInsFolder));
  }
  return options;
}

// NVRTC does not notice that a header has changed, so the key covers the content of them all.
// A header can also see the name of the source and its line numbers.
std::string PchKey(const Job& job, const wire::NvrtcProgram& program) {
  Sha256 hash;
  hash.AddField(absl::StrCat(program.options_size(), " ", program.header_names_size(), " ",
                             job.headers ? job.headers->size() : 0));
  for (const std::string& option : program.options()) hash.AddField(option);
  for (const auto& tree : TreesOf(job)) hash.AddField(tree->digest());
  if (job.headers) {
    for (const auto& [name, content] : *job.headers) hash.AddField(name).AddField(content);
  }
  if (job.user) hash.AddField(StandInsFor(job).at(kPreambleName));
  return hash.AddField(program.name()).AddField(job.prefix).Finish();
}

constexpr char kEndOfPrefix[] = "\n#pragma nv_hdrstop\n";

// The source with the end of its prefix marked, and its line numbers as they were.
std::string MarkedSource(const Job& job) {
  const auto lines = std::count(job.prefix.begin(), job.prefix.end(), '\n');
  return absl::StrCat(job.prefix, kEndOfPrefix, "#line ", lines + 1, "\n", job.body);
}

void AddInMemory(const Headers& headers, wire::NvrtcProgram& program) {
  for (const auto& [name, content] : headers) {
    program.add_header_names(name);
    program.add_header_contents(content);
  }
}

class NvrtcDriver final : public Driver {
 public:
  explicit NvrtcDriver(const DriverContext& context)
      : context_(context), pchs_(context.options.pch_budget_bytes) {}

  absl::StatusOr<Installation> Probe() override {
    const std::string& library = context_.toolkit.nvrtc_library;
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
    wire::Task task = PlainTask(job, installation.version);
    std::optional<ScratchDirectory> directory;
    if (job.user) {
      KILN_RETURN_IF_ERROR(LayOutHeaders(job, task, directory));
    } else if (job.headers) {
      AddInMemory(*job.headers, *task.mutable_nvrtc());
    }
    if (job.backend == Backend::kNvrtc && installation.version >= kFirstWithPch &&
        (job.user ? directory.has_value() : !job.prefix.empty())) {
      KILN_ASSIGN_OR_RETURN(std::optional<Compiled> compiled, CompileWithPch(job, task, deadline));
      if (compiled) return *std::move(compiled);
    }
    KILN_ASSIGN_OR_RETURN(wire::Result result,
                          context_.pool.Run(task, WorkerUseFor(job), deadline));
    return Compiled{std::move(result)};
  }

  void ForgetUsersHeaders() override { pchs_.DiscardThoseOfUsers(); }

 private:
  wire::Task PlainTask(const Job& job, int version) const {
    wire::Task task;
    wire::NvrtcProgram& program = *task.mutable_nvrtc();
    program.set_name(job.user ? job.user->file_name : "kernel.cu");
    program.set_source(job.prefix + job.body);
    for (const std::string& option : NvrtcOptions(job, version)) program.add_options(option);
    if (!job.user) return task;

    program.set_want_ptx(true);
    for (const std::string& kernel : job.user->kernels) program.add_name_expressions(kernel);
    if (context_.confine) {
      wire::Sandbox& sandbox = *task.mutable_sandbox();
      for (const auto& tree : TreesOf(job)) sandbox.add_readable(tree->directory());
    }
    return task;
  }

  // NVRTC matches in-memory headers by their exact spelling, ahead of everything else: one cannot
  // include its neighbour, and "utils.h" would replace a library's own. So a user's go to disk, and
  // memory serves only if the disk is full and they have no folders.
  absl::Status LayOutHeaders(const Job& job, wire::Task& task,
                             std::optional<ScratchDirectory>& directory) const {
    Headers headers = job.headers ? *job.headers : Headers();
    absl::Status written = [&] {
      KILN_ASSIGN_OR_RETURN(auto created, ScratchDirectory::Create(context_.scratch_directory));
      directory.emplace(std::move(created));
      KILN_RETURN_IF_ERROR(directory->Write(kHeadersFolder, headers));
      KILN_RETURN_IF_ERROR(directory->Write(kOverridesFolder, OverridesFor(job)));
      return directory->Write(kStandInsFolder, StandInsFor(job));
    }();
    if (written.ok()) {
      task.mutable_nvrtc()->set_directory(directory->path());
      if (task.has_sandbox()) task.mutable_sandbox()->add_writable(directory->path());
      return written;
    }
    directory.reset();
    for (const auto& [name, content] : headers) {
      if (absl::StrContains(name, '/')) return written;
    }
    headers.merge(OverridesFor(job));
    headers.merge(StandInsFor(job));
    AddInMemory(headers, *task.mutable_nvrtc());
    return absl::OkStatus();
  }

  // Gives nothing if the job is to be compiled without a header: trouble with one costs only time.
  absl::StatusOr<std::optional<Compiled>> CompileWithPch(const Job& job, wire::Task task,
                                                         Deadline deadline) {
    if (!HasRoomForPch(context_.scratch_directory)) return std::nullopt;
    const std::string key = PchKey(job, task.nvrtc());
    if (!job.user) task.mutable_nvrtc()->set_directory(context_.scratch_directory);
    auto [pch, caller_builds] = pchs_.Find(key);
    if (caller_builds) {
      const absl::StatusOr<std::shared_ptr<const Pch>> built = BuildPch(job, task, deadline);
      pch = built.value_or(nullptr);
      pchs_.Finish(key, pch);
      if (absl::IsDeadlineExceeded(built.status())) return built.status();
    }
    if (pch == nullptr) return std::nullopt;

    task.mutable_nvrtc()->set_source(MarkedSource(job));
    task.mutable_nvrtc()->add_options("--use-pch=" + pch->path());
    if (task.has_sandbox()) task.mutable_sandbox()->add_readable(pch->path());
    absl::StatusOr<wire::Result> result = context_.pool.Run(task, WorkerUseFor(job), deadline);
    if (absl::IsDeadlineExceeded(result.status())) return result.status();
    // With a header NVRTC maps its memory from a file, so it may be the disk that ran out.
    if (absl::IsResourceExhausted(result.status())) return std::nullopt;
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
    auto pch = std::make_shared<Pch>(Pch{std::move(directory), job.user.has_value()});
    wire::NvrtcProgram& program = *task.mutable_nvrtc();
    program.set_source(job.prefix + kEndOfPrefix);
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

  const DriverContext& context_;
  PchCache pchs_;
};

}  // namespace

std::unique_ptr<Driver> MakeNvrtcDriver(const DriverContext& context) {
  return std::make_unique<NvrtcDriver>(context);
}

}  // namespace kiln::compiler
