#include "daemon/frontends/sources/user_sources.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "daemon/compiler/reports.h"
#include "daemon/frontends/sources/advice.h"
#include "daemon/frontends/sources/request.h"

namespace kiln::sources {
namespace {

// Returns what is stored with the cubin: a response without its artifact.
std::string Details(const compiler::Output& output) {
  v1::CompileResponse response;
  for (const compiler::KernelInfo& info : output.kernels) {
    v1::CompiledKernel& kernel = *response.add_kernels();
    kernel.set_name(info.name);
    kernel.set_lowered_name(info.name);
    kernel.set_registers(info.registers);
    kernel.set_spill_bytes(info.spill_bytes);
    kernel.set_static_shared_bytes(info.static_shared_bytes);
    kernel.mutable_parameter_bytes()->Add(info.parameter_bytes.begin(), info.parameter_bytes.end());
  }
  response.set_log(output.log);
  response.set_ptx(output.ptx);
  return response.SerializeAsString();
}

// Returns a label such as "reduce.cu reduce<float, 256> and 3 more".
std::string Label(const compiler::Job& job) {
  if (job.kernels.empty()) return job.file_name;
  const size_t more = job.kernels.size() - 1;
  return absl::StrCat(job.file_name, " ", job.kernels.front(),
                      more == 0 ? "" : absl::StrCat(" and ", more, " more"));
}

std::string SourceKeyOf(const compiler::Job& job) {
  return cache::SourceKey(daemon::KeyInputs(job, daemon::HeadersDigest(*job.headers)));
}

std::shared_ptr<const daemon::KeyedJob> WithKey(compiler::Job job) {
  auto keyed = std::make_shared<daemon::KeyedJob>();
  keyed->label = Label(job);
  keyed->source_key = SourceKeyOf(job);
  for (const auto* trees : {&job.toolkit_headers, &job.system_headers}) {
    for (const auto& tree : *trees) keyed->toolkit_headers_digest += tree.digest;
  }
  keyed->details = Details;
  keyed->job = std::move(job);
  return keyed;
}

// Collects what the attempts that came to nothing have to say.
class Failures {
 public:
  void Add(const Attempt& attempt, const absl::Status& failure) {
    const bool nvcc = attempt.backend == compiler::Backend::kNvcc;
    if (!absl::IsInvalidArgument(failure)) {
      (nvcc ? nvcc_refusal_ : nvrtc_refusal_) = failure;
    } else if (attempt.preamble == compiler::Preamble::kAsNvcc) {
      (nvcc ? nvcc_log_ : nvrtc_log_) = std::string(failure.message());
    }
  }

  bool source_was_rejected() const { return nvcc_log_ || nvrtc_log_; }
  bool nvcc_saw_it() const { return nvcc_log_.has_value(); }
  const absl::Status& nvcc_refusal() const { return nvcc_refusal_; }
  const absl::Status& refusal() const {
    return nvrtc_refusal_.ok() ? nvcc_refusal_ : nvrtc_refusal_;
  }
  std::string log() const {
    if (!nvcc_log_ || !nvrtc_log_) return nvcc_log_.value_or(nvrtc_log_.value_or(""));
    return std::string(compiler::MoreTellingLog(*nvcc_log_, *nvrtc_log_));
  }

 private:
  std::optional<std::string> nvcc_log_;
  std::optional<std::string> nvrtc_log_;
  // This is why a compiler could not try: it is missing, lacks the arch or is too new for the
  // driver.
  absl::Status nvcc_refusal_;
  absl::Status nvrtc_refusal_;
};

}  // namespace

UserSources::UserSources(const Settings& settings, compiler::Compiler& compiler,
                         daemon::Provider& provider, cache::History& history)
    : enabled_(settings.enabled),
      libraries_(settings.libraries),
      compiler_(compiler),
      provider_(provider),
      history_(history) {}

absl::StatusOr<v1::Artifact> UserSources::Fetch(const v1::CompileRequest& request,
                                                const daemon::Caller& caller) {
  if (!enabled_) {
    return absl::PermissionDeniedError(
        "this kilnd compiles no sources of users: it runs with --user-sources=off");
  }
  // Headers that are edited during the compile spoil it, and give the next round a new key.
  constexpr int kRounds = 3;
  for (int round = 1;; ++round) {
    KILN_ASSIGN_OR_RETURN(const compiler::Job job, MakeJob(request, libraries_));
    bool spoilt = false;
    absl::StatusOr<v1::Artifact> artifact = TryAttempts(job, request, caller, spoilt);
    if (!spoilt || round == kRounds) return artifact;
  }
}

absl::StatusOr<v1::Artifact> UserSources::TryAttempts(const compiler::Job& job,
                                                      const v1::CompileRequest& request,
                                                      const daemon::Caller& caller, bool& spoilt) {
  const bool chosen = !absl::StripAsciiWhitespace(request.compiler()).empty();
  std::vector<Attempt> attempts =
      AttemptsFor(job, chosen ? std::optional(job.backend) : std::nullopt);
  const std::string key = absl::StrCat(SourceKeyOf(job), chosen);
  if (const std::optional<Attempt> known = successes_.Find(key)) {
    absl::c_stable_partition(attempts, [&](const Attempt& each) { return each == *known; });
  }

  Failures failures;
  for (const Attempt& attempt : attempts) {
    KILN_ASSIGN_OR_RETURN(compiler::Job attempted, JobFor(attempt, job, compiler_, libraries_));
    const std::shared_ptr<const daemon::KeyedJob> keyed = WithKey(std::move(attempted));
    absl::StatusOr<v1::Artifact> artifact =
        std::move(provider_.FetchEach({&keyed, 1}, request.fetch(), caller).front());
    if (artifact.ok() && failures.source_was_rejected()) successes_.Insert(key, attempt, 1);
    const absl::Status& status = artifact.status();
    if (!absl::IsInvalidArgument(status) && !absl::IsFailedPrecondition(status)) {
      spoilt = absl::IsAborted(status) && !compiler::CheckHeadersUnchanged(keyed->job).ok();
      return artifact;
    }
    failures.Add(attempt, status);
  }
  if (!failures.source_was_rejected()) return failures.refusal();

  Rejection rejection = {.log = failures.log()};
  if (!failures.nvcc_saw_it()) {
    // What Identify() says is the shorter form of the same refusal.
    absl::Status nvcc = compiler_.Identify(compiler::Backend::kNvcc).status();
    nvcc.Update(failures.nvcc_refusal());
    rejection.why_not_nvcc =
        nvcc.ok() ? "choose nvcc, or no compiler" : std::string(nvcc.message());
    rejection.toolkit_caveat =
        compiler_.Identify(job.backend).value_or(compiler::Identity()).caveat;
  }
  return CompileError(job, rejection, libraries_);
}

absl::StatusOr<v1::CompileResponse> UserSources::Compile(const v1::CompileRequest& request,
                                                         const daemon::Caller& caller) {
  KILN_ASSIGN_OR_RETURN(v1::Artifact artifact, Fetch(request, caller));
  v1::CompileResponse response;
  if (!response.ParseFromString(artifact.details())) {
    return absl::DataLossError("what is stored with the cubin is not a compile's report");
  }
  for (int i = 0; i < std::min(request.kernels_size(), response.kernels_size()); ++i) {
    response.mutable_kernels(i)->set_name(request.kernels(i));
  }
  v1::CompileRequest recorded = request;
  recorded.clear_fetch();
  history_.Record({.kind = kHistoryKind,
                   .request = recorded.SerializeAsString(),
                   .label = artifact.metadata().label(),
                   .launch_path_requests = request.fetch().on_launch_path() ? 1 : 0,
                   .owner = caller.uid});
  artifact.clear_details();
  *response.mutable_artifact() = std::move(artifact);
  return response;
}

absl::StatusOr<std::vector<v1::Artifact>> UserSources::Replay(const cache::History::Entry& entry,
                                                              const daemon::Caller& caller) {
  v1::CompileRequest request;
  if (!request.ParseFromString(entry.request)) return absl::DataLossError("the entry is damaged");
  request.mutable_fetch()->set_prewarm(true);
  request.mutable_fetch()->set_omit_cubins(true);
  absl::StatusOr<v1::Artifact> artifact = Fetch(request, caller);
  // A replay's errors end up in the journal, and the compiler's log quotes the source.
  if (!artifact.ok()) {
    const absl::string_view message = artifact.status().message();
    return absl::Status(artifact.status().code(),
                        absl::StripSuffix(message.substr(0, message.find('\n')), ":"));
  }
  artifact->clear_details();
  return std::vector{*std::move(artifact)};
}

}  // namespace kiln::sources
