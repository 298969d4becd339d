#include "daemon/build/keyed_job.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/quote.h"
#include "base/sha256.h"

namespace kiln::daemon {

using compiler::Backend;

std::vector<cache::KeyInput> KeyInputs(const compiler::Job& job,
                                       const std::string& headers_digest) {
  std::vector<cache::KeyInput> inputs = {
      {"compiler", BackendName(job.backend)},
      {"arch", job.arch},
      {"prefix", job.prefix},
      {"body", job.body},
      {"entry", job.entry},
      {"headers", headers_digest},
  };
  for (std::string& option : compiler::CodeOptions(job)) {
    inputs.push_back({"option", std::move(option)});
  }
  return inputs;
}

std::string HeadersDigest(const compiler::Headers& headers) {
  Sha256 hash;
  for (const auto& [name, content] : headers) hash.AddField(name).AddField(content);
  return hash.Finish();
}

absl::StatusOr<Backend> ParseBackend(absl::string_view spelling) {
  const std::string name = absl::StrReplaceAll(
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(spelling)), {{"_", "-"}});
  if (name.empty()) return Backend::kNvrtc;
  for (const Backend backend : {Backend::kNvrtc, Backend::kNvrtcNoPch, Backend::kNvcc}) {
    if (name == BackendName(backend)) return backend;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("compiler ", Quote(spelling), " is not one of nvrtc, nvrtc-no-pch, nvcc"));
}

std::string BackendName(Backend backend) {
  if (backend == Backend::kNvcc) return "nvcc";
  return backend == Backend::kNvrtc ? "nvrtc" : "nvrtc-no-pch";
}

}  // namespace kiln::daemon
