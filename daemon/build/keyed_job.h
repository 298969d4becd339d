#pragma once

#include <functional>
#include <future>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cache/artifact_key.h"
#include "daemon/compiler/compiler.h"
#include "kiln/v1/artifact.pb.h"

namespace kiln::daemon {

// A job ends in its artifact, or in the reason why there is none.
using Outcome = absl::StatusOr<v1::Artifact>;
using FutureOutcome = std::shared_future<Outcome>;

// This is one cubin to be had: how to compile it, and the key under which it may already exist.
struct KeyedJob {
  compiler::Job job;
  std::string label;
  std::string source_key;  // It covers everything that shapes the artifact.
  int effort = 0;          // See kernels::KernelSource.
  // This covers the toolkit's and the system's headers, if the job can read them. They count as
  // part of the compiler's build, so that a bundle still serves nodes with another toolkit or none.
  std::string toolkit_headers_digest;
  // If set, it turns a compile's output into the artifact's `details`. An error discards the
  // output.
  std::function<absl::StatusOr<std::string>(const compiler::Output&)> details;
};

// Returns what a job's source key covers. `headers_digest` is HeadersDigest(*job.headers), which is
// worth remembering.
std::vector<cache::KeyInput> KeyInputs(const compiler::Job& job, const std::string& headers_digest);

std::string HeadersDigest(const compiler::Headers& headers);

// Takes the usual spellings; an empty one is the default back end.
absl::StatusOr<compiler::Backend> ParseBackend(absl::string_view spelling);
std::string BackendName(compiler::Backend backend);

}  // namespace kiln::daemon
