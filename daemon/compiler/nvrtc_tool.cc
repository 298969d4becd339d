#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "daemon/compiler/arguments.h"
#include "daemon/compiler/compat_headers.h"
#include "daemon/compiler/pch_cache.h"
#include "daemon/compiler/tool.h"
#include "daemon/compiler/versions.h"

namespace kiln::compiler {
namespace {

constexpr char kCompatFolder[] = "kiln-compat";
constexpr char kOverridesFolder[] = "kiln-overrides";
constexpr char kPreambleName[] = "kiln_preamble.cuh";

bool HasPreamble(const Job& job) {
  return job.preamble == Preamble::kAsNvcc || job.preamble == Preamble::kNative;
}

// Returns the preamble, and what a source finds after all its other headers.
Headers CompatHeadersFor(const Job& job) {
  if (!HasPreamble(job)) return {};
  Headers headers = CompatHeaders();
  headers[kPreambleName] = PreambleText(job) + DefineDirectives(job, Defines::kLate);
  return headers;
}

Headers OverridesFor(const Job& job) {
  return job.preamble == Preamble::kAsNvcc ? Overrides() : Headers();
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
  if (HasPreamble(job)) options.push_back(absl::StrCat("--pre-include=", kPreambleName));
  for (const auto& [name, value] : job.defines) {
    if (!HasPreamble(job) || ConfiguresCompilersHeaders(name)) {
      options.push_back(absl::StrCat("--define-macro=", name, "=", value));
    }
  }
  const auto search = [&](const std::string& path) { options.push_back("--include-path=" + path); };
  search(kOverridesFolder);
  search(kHeadersFolder);
  for (const HeaderTree& tree : SearchedTrees(job)) search(tree.directory);
  search(kCompatFolder);
  return options;
}

// NVRTC does not notice that a header has changed, so the key covers the content of them all.
// A header can also see the name of the source and its line numbers.
std::string PchKey(const Job& job, const wire::NvrtcProgram& program) {
  Sha256 hash;
  hash.AddField(absl::StrCat(program.options_size(), " ", program.header_names_size(), " ",
                             job.headers->size()));
  for (const std::string& option : program.options()) hash.AddField(option);
  for (const auto& tree : SearchedTrees(job)) hash.AddField(tree.digest);
  for (const auto& [name, content] : *job.headers) hash.AddField(name).AddField(content);
  if (HasPreamble(job)) hash.AddField(CompatHeadersFor(job).at(kPreambleName));
  return hash.AddField(program.name()).AddField(job.prefix).Finish();
}

constexpr char kEndOfPrefix[] = "\n#pragma nv_hdrstop\n";

// Returns the source with the end of its prefix marked, and its line numbers as they were.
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

class NvrtcTool final : public Tool {
 public:
  NvrtcTool(const Toolkit& toolkit, const Options& options)
      : Tool(Backend::kNvrtc, toolkit, options), pchs_(options.pch_budget_bytes) {}

  absl::StatusOr<Installation> Probe() override {
    const std::string& library = toolkit().nvrtc_library;
    KILN_ASSIGN_OR_RETURN(const wire::Hello hello, pool().Hello());
    if (!hello.nvrtc_error().empty()) return absl::FailedPreconditionError(hello.nvrtc_error());
    Installation found{"NVRTC", hello.nvrtc_version(), {library}};
    if (!hello.nvrtc_builtins_library().empty()) {
      found.binaries.push_back(hello.nvrtc_builtins_library());
    }
    return found;
  }

  absl::StatusOr<Compiled> Compile(const Job& job, Deadline deadline) override {
    wire::Invocation invocation = PlainInvocation(job);
    std::optional<ScratchDirectory> directory;
    if (job.preamble != Preamble::kMinimal || job.untrusted) {
      KILN_RETURN_IF_ERROR(LayOutHeaders(job, invocation, directory));
    } else {
      AddInMemory(*job.headers, *invocation.mutable_nvrtc());
    }
    // With a precompiled header NVRTC writes a file, which a sandbox allows only in `directory`.
    if (job.backend == Backend::kNvrtc && installation().version >= kFirstWithPch &&
        (HasPreamble(job) || !job.prefix.empty()) && (directory || !invocation.has_sandbox())) {
      KILN_ASSIGN_OR_RETURN(std::optional<Compiled> compiled,
                            CompileWithPch(job, invocation, deadline));
      if (compiled) return *std::move(compiled);
    }
    KILN_ASSIGN_OR_RETURN(wire::Result result, Invoke(job, invocation, deadline));
    return Compiled{std::move(result)};
  }

  void ForgetUsersHeaders() override { pchs_.DiscardThoseOfUsers(); }

 private:
  wire::Invocation PlainInvocation(const Job& job) const {
    wire::Invocation invocation;
    wire::NvrtcProgram& program = *invocation.mutable_nvrtc();
    program.set_name(job.file_name);
    program.set_source(job.prefix + job.body);
    for (const std::string& option : NvrtcOptions(job, installation().version)) {
      program.add_options(option);
    }
    program.set_want_ptx(NeedsPtx(job));
    for (const std::string& kernel : job.kernels) program.add_name_expressions(kernel);
    if (Confines(job)) {
      wire::Sandbox& sandbox = *invocation.mutable_sandbox();
      for (const HeaderTree& tree : SearchedTrees(job)) sandbox.add_readable(tree.directory);
    }
    return invocation;
  }

  // NVRTC matches in-memory headers by their exact spelling, ahead of everything else: one cannot
  // include its neighbour, and "utils.h" would replace a library's own. So only a minimal job's
  // stay in memory. The others' go to disk, unless that is full and they have no folders.
  absl::Status LayOutHeaders(const Job& job, wire::Invocation& invocation,
                             std::optional<ScratchDirectory>& directory) const {
    Headers headers = *job.headers;
    absl::Status written = [&] {
      KILN_ASSIGN_OR_RETURN(auto created, ScratchDirectory::Create(scratch_root()));
      directory.emplace(std::move(created));
      KILN_RETURN_IF_ERROR(directory->Write(kHeadersFolder, headers));
      KILN_RETURN_IF_ERROR(directory->Write(kOverridesFolder, OverridesFor(job)));
      return directory->Write(kCompatFolder, CompatHeadersFor(job));
    }();
    if (written.ok()) {
      invocation.mutable_nvrtc()->set_directory(directory->path());
      if (invocation.has_sandbox()) invocation.mutable_sandbox()->add_writable(directory->path());
      return written;
    }
    directory.reset();
    for (const auto& [name, content] : headers) {
      if (absl::StrContains(name, '/')) return written;
    }
    headers.merge(OverridesFor(job));
    headers.merge(CompatHeadersFor(job));
    AddInMemory(headers, *invocation.mutable_nvrtc());
    return absl::OkStatus();
  }

  // Gives nothing if the job is to be compiled without a header: trouble with one costs only time.
  absl::StatusOr<std::optional<Compiled>> CompileWithPch(const Job& job,
                                                         wire::Invocation invocation,
                                                         Deadline deadline) {
    if (!HasRoomForPch(scratch_root())) return std::nullopt;
    const std::string key = PchKey(job, invocation.nvrtc());
    if (invocation.nvrtc().directory().empty())
      invocation.mutable_nvrtc()->set_directory(scratch_root());
    auto [pch, caller_builds] = pchs_.Find(key);
    if (caller_builds) {
      const absl::StatusOr<std::shared_ptr<const Pch>> built = BuildPch(job, invocation, deadline);
      pch = built.value_or(nullptr);
      pchs_.Finish(key, pch);
      if (absl::IsDeadlineExceeded(built.status())) return built.status();
    }
    if (pch == nullptr) return std::nullopt;

    invocation.mutable_nvrtc()->set_source(MarkedSource(job));
    invocation.mutable_nvrtc()->add_options("--use-pch=" + pch->path());
    if (invocation.has_sandbox()) invocation.mutable_sandbox()->add_readable(pch->path());
    absl::StatusOr<wire::Result> result = Invoke(job, invocation, deadline);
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
  absl::StatusOr<std::shared_ptr<const Pch>> BuildPch(const Job& job, wire::Invocation invocation,
                                                      Deadline deadline) {
    KILN_ASSIGN_OR_RETURN(auto directory, ScratchDirectory::Create(scratch_root()));
    auto pch = std::make_shared<Pch>(Pch{std::move(directory), job.untrusted});
    wire::NvrtcProgram& program = *invocation.mutable_nvrtc();
    program.set_source(job.prefix + kEndOfPrefix);
    program.clear_name_expressions();
    program.set_want_ptx(false);
    program.add_options("--create-pch=" + pch->path());
    if (invocation.has_sandbox()) invocation.mutable_sandbox()->add_writable(pch->directory.path());

    KILN_ASSIGN_OR_RETURN(const wire::Result result, Invoke(job, invocation, deadline));
    KILN_RETURN_IF_ERROR(CheckHeadersUnchanged(job));
    pch->stamp = FileStamp::Of(pch->path());
    if (result.outcome() != wire::Result::SUCCEEDED || pch->stamp.size == 0) return nullptr;
    return pch;
  }

  PchCache pchs_;
};

}  // namespace

std::shared_ptr<Tool> MakeNvrtcTool(const Toolkit& toolkit, const Options& options) {
  return std::make_shared<NvrtcTool>(toolkit, options);
}

}  // namespace kiln::compiler
