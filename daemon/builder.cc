#include "daemon/builder.h"

#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "cache/packing.h"

namespace kiln::daemon {
namespace {

absl::StatusOr<v1::Artifact> ToArtifact(const Order& order, const compiler::Identity& identity,
                                        compiler::Output output) {
  v1::Artifact artifact;
  if (order.details) {
    KILN_ASSIGN_OR_RETURN(*artifact.mutable_details(), order.details(output));
  }
  v1::ArtifactMetadata& metadata = *artifact.mutable_metadata();
  metadata.set_source_key(order.source_key);
  metadata.set_compiler_build(identity.build);
  metadata.set_label(order.label);
  metadata.set_arch(order.job.arch);
  metadata.set_compiler(BackendName(order.job.backend));
  metadata.set_toolkit_version(identity.toolkit_version);
  for (const std::string& option : compiler::CodeOptions(order.job)) metadata.add_options(option);
  const bool unnamed = order.job.entry.empty() && !output.kernels.empty();
  metadata.set_entry(unnamed ? output.kernels.front().name : order.job.entry);
  metadata.set_registers(output.registers);
  metadata.set_spill_bytes(output.spill_bytes);
  metadata.set_static_shared_bytes(output.static_shared_bytes);
  metadata.set_compile_microseconds(output.duration.count());
  metadata.set_used_pch(output.used_pch);
  metadata.set_cubin_bytes(std::ssize(output.cubin));
  metadata.set_cubin_sha256(Sha256Hex(output.cubin));
  metadata.set_created_unix_seconds(std::time(nullptr));
  artifact.set_cubin(std::move(output.cubin));
  if (artifact.ByteSizeLong() > cache::kMaxArtifactBytes / 2) {
    return absl::ResourceExhaustedError(absl::StrCat("the compiler's output is larger than ",
                                                     cache::kMaxArtifactBytes / 2 >> 20, " MiB"));
  }
  return artifact;
}

}  // namespace

Builder::Outcome Builder::Compile(const Order& order, const compiler::Identity& identity) {
  absl::StatusOr<compiler::Output> output = compiler_.Compile(order.job);
  if (!output.ok()) {
    ++counters_.compile_failures;
    log::Warning("compile_failed", {{"label", order.label}, {"cause", output.status().message()}});
    // To a client, DEADLINE_EXCEEDED is its own deadline.
    return absl::IsDeadlineExceeded(output.status()) ? absl::AbortedError(output.status().message())
                                                     : output.status();
  }
  if (output->binaries != identity.binaries) {
    return absl::UnavailableError("the compiler was replaced while this waited for it: ask again");
  }
  ++counters_.compiles;
  counters_.compile_microseconds += output->duration.count();
  if (output->used_pch) ++counters_.pch_hits;
  log::Info("compiled", {{"label", order.label},
                         {"source_key", order.source_key},
                         {"compiler", BackendName(order.job.backend)},
                         {"pch", output->used_pch ? "true" : "false"},
                         {"ms", output->duration.count() / 1000}});
  return ToArtifact(order, identity, *std::move(output));
}

Builder::Outcome Builder::Build(const Order& order, const compiler::Identity& identity) {
  const cache::Query query = {order.source_key, identity.build, identity.toolkit_version};
  // A flight for this key may have landed between the caller's miss and its turn.
  if (std::optional<v1::Artifact> stored = tiers_.store.Get(query)) return *std::move(stored);
  if (std::optional<Outcome> recalled = Recall(query)) return *std::move(recalled);

  const auto compile = [&] { return Compile(order, identity); };
  Outcome outcome = tiers_.remote ? tiers_.remote->GetOrBuild(query, compile) : compile();
  if (outcome.ok() ? !tiers_.store.Put(*outcome).ok() : absl::IsInvalidArgument(outcome.status())) {
    const size_t bytes = outcome.ok() ? outcome->ByteSizeLong() : outcome.status().message().size();
    unstored_.Insert(
        query.source_key + query.compiler_build,
        {std::make_shared<Outcome>(outcome), std::chrono::steady_clock::now() + memory_},
        bytes + 1024);
  }
  return outcome;
}

std::optional<Builder::Outcome> Builder::Recall(const cache::Query& query) {
  const std::optional<Memory> memory = unstored_.Find(query.source_key + query.compiler_build);
  if (!memory || std::chrono::steady_clock::now() >= memory->until) return std::nullopt;
  return *memory->outcome;
}

}  // namespace kiln::daemon
