#include "daemon/sources/user_sources.h"

#include <algorithm>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "daemon/compiler/toolkit.h"
#include "daemon/sources/request.h"
#include "proto/causes.h"

namespace kiln::sources {
namespace {

// What is stored with the cubin: a response without its artifact.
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

// Such as "reduce.cu reduce<float, 256> and 3 more".
std::string Label(const compiler::UserSource& user) {
  if (user.kernels.empty()) return user.file_name;
  const size_t more = user.kernels.size() - 1;
  return absl::StrCat(user.file_name, " ", user.kernels.front(),
                      more == 0 ? "" : absl::StrCat(" and ", more, " more"));
}

std::shared_ptr<const daemon::Order> MakeOrder(compiler::Job job) {
  auto order = std::make_shared<daemon::Order>();
  order->label = Label(*job.user);
  order->source_key = cache::SourceKey(daemon::KeyInputs(job, daemon::HeadersDigest(*job.headers)));
  for (const auto& tree : job.user->toolkit_headers)
    order->toolkit_headers_digest += tree->digest();
  order->details = Details;
  order->job = std::move(job);
  return order;
}

// The advice comes first, since a long log is cut.
absl::Status CompileError(const compiler::Job& job, absl::string_view log) {
  const bool nvrtc = job.backend != compiler::Backend::kNvcc;
  const char* advice = "";
  if (nvrtc && (absl::StrContains(job.body, "<<<") || absl::StrContains(job.body, " main("))) {
    advice = " (NVRTC takes no host code: put it under #ifndef __CUDACC_RTC__, or choose nvcc)";
  } else if (absl::StrContains(log, "open source file") || absl::StrContains(log, "No such file") ||
             absl::StrContains(log, "Permission denied")) {
    advice =
        nvrtc ? " (a source can include only its own headers, the libraries that it names and the "
                "toolkit; for the host's headers, choose nvcc)"
              : " (a source can include only its own headers, the libraries that it names, the "
                "toolkit and the system's)";
  }
  absl::Status error =
      absl::InvalidArgumentError(absl::StrCat("compilation failed", advice, ":\n", log));
  error.SetPayload(kCauseTrailer, absl::Cord(kCompileFailed));
  return error;
}

}  // namespace

UserSources::UserSources(const Settings& settings, const std::string& toolkit,
                         daemon::Provider& provider, cache::History& history)
    : enabled_(settings.enabled),
      libraries_(settings.libraries, compiler::FindToolkit(toolkit).include_directories),
      provider_(provider),
      history_(history) {}

absl::StatusOr<v1::Artifact> UserSources::Fetch(const v1::CompileRequest& request,
                                                const daemon::Caller& caller) {
  if (!enabled_) {
    return absl::PermissionDeniedError(
        "this kilnd compiles no sources of users: it runs with --user-sources=off");
  }
  // A library that is edited during the compile spoils it, and gives the next attempt a new key.
  constexpr int kAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    KILN_ASSIGN_OR_RETURN(compiler::Job job, MakeJob(request, libraries_));
    const std::shared_ptr<const daemon::Order> order = MakeOrder(std::move(job));
    absl::StatusOr<v1::Artifact> artifact =
        std::move(provider_.FetchEach({&order, 1}, request.fetch(), caller).front());
    if (absl::IsInvalidArgument(artifact.status()))
      return CompileError(order->job, artifact.status().message());
    const bool spoilt =
        absl::IsAborted(artifact.status()) && !compiler::CheckHeadersUnchanged(order->job).ok();
    if (!spoilt || attempt == kAttempts) return artifact;
  }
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
                   .launch_path_requests = request.fetch().on_launch_path() ? 1 : 0});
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
  // Anyone may replay, and logs quote the source of whoever asked first.
  if (!artifact.ok()) {
    const absl::string_view message = artifact.status().message();
    return absl::Status(artifact.status().code(),
                        absl::StripSuffix(message.substr(0, message.find('\n')), ":"));
  }
  artifact->clear_details();
  return std::vector{*std::move(artifact)};
}

}  // namespace kiln::sources
