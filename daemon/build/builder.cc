#include "daemon/build/builder.h"

#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "cache/packing.h"

namespace kiln::daemon {
namespace {

absl::StatusOr<v1::Artifact> ToArtifact(const KeyedJob& keyed, const compiler::Identity& identity,
                                        compiler::Output output) {
  v1::Artifact artifact;
  if (keyed.details) {
    KILN_ASSIGN_OR_RETURN(*artifact.mutable_details(), keyed.details(output));
  }
  v1::ArtifactMetadata& metadata = *artifact.mutable_metadata();
  metadata.set_source_key(keyed.source_key);
  metadata.set_compiler_build(identity.build);
  metadata.set_label(keyed.label);
  metadata.set_arch(keyed.job.arch);
  metadata.set_compiler(BackendName(keyed.job.backend));
  metadata.set_toolkit_version(identity.toolkit_version);
  for (const std::string& option : compiler::CodeOptions(keyed.job)) metadata.add_options(option);
  const bool unnamed = keyed.job.entry.empty() && !output.kernels.empty();
  metadata.set_entry(unnamed ? output.kernels.front().name : keyed.job.entry);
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

// A compiler's messages quote the source, so those about a user's go only to that user.
std::string CauseForTheLog(const KeyedJob& keyed, const absl::Status& failure) {
  return keyed.job.untrusted ? absl::StatusCodeToString(failure.code())
                             : std::string(failure.message());
}

}  // namespace

cache::Claim ClaimOf(const KeyedJob& keyed, const Caller& caller) {
  cache::Claim claim = caller.replayed.value_or(cache::Claim{.owner = caller.uid});
  if (!keyed.job.untrusted) claim.owner = cache::kBuiltIn;
  return claim;
}

Outcome Builder::Compile(const KeyedJob& keyed, const compiler::Identity& identity) {
  absl::StatusOr<compiler::Output> output = compiler_.Compile(keyed.job);
  if (!output.ok()) {
    ++counters_.compile_failures;
    log::Warning("compile_failed",
                 {{"label", keyed.label}, {"cause", CauseForTheLog(keyed, output.status())}});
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
  log::Info("compiled", {{"label", keyed.label},
                         {"source_key", keyed.source_key},
                         {"compiler", BackendName(keyed.job.backend)},
                         {"pch", output->used_pch ? "true" : "false"},
                         {"ms", output->duration.count() / 1000}});
  return ToArtifact(keyed, identity, *std::move(output));
}

Outcome Builder::Build(const KeyedJob& keyed, const compiler::Identity& identity,
                       const cache::Claim& claim) {
  using Store = cache::Store;
  const bool replayed = claim.last_used_us != 0;
  const cache::Query query = {keyed.source_key, identity.build, identity.toolkit_version};
  // Another job with this key may have ended between the caller's miss and its turn.
  const Store::Use use = replayed ? Store::Use::kReplay : Store::Use::kCount;
  if (std::optional<v1::Artifact> stored = tiers_.store.Get(query, use)) return *std::move(stored);
  if (std::optional<Outcome> recalled = Recall(query)) return *std::move(recalled);

  const auto compile = [&] { return Compile(keyed, identity); };
  Outcome outcome = tiers_.remote ? tiers_.remote->GetOrBuild(query, compile) : compile();
  bool remember = absl::IsInvalidArgument(outcome.status());
  if (outcome.ok()) {
    // What a replay found no room for must be stored when it is really asked for.
    remember =
        !tiers_.store.Put(*outcome, Store::Origin::kLocal, claim).value_or(false) && !replayed;
  }
  if (remember) {
    const size_t bytes = outcome.ok() ? outcome->ByteSizeLong() : outcome.status().message().size();
    unstored_.Insert(
        query.source_key + query.compiler_build,
        {std::make_shared<Outcome>(outcome), std::chrono::steady_clock::now() + memory_},
        bytes + 1024);
  }
  return outcome;
}

std::optional<Outcome> Builder::Recall(const cache::Query& query) {
  const std::optional<Memory> memory = unstored_.Find(query.source_key + query.compiler_build);
  if (!memory || std::chrono::steady_clock::now() >= memory->until) return std::nullopt;
  return *memory->outcome;
}

}  // namespace kiln::daemon
