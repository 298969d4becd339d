#include "daemon/frontends/commands/results.h"

#include <algorithm>
#include <ctime>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/quote.h"
#include "base/sha256.h"
#include "base/status_macros.h"

namespace kiln::commands {
namespace {

constexpr const char* kAllScopes = "all";
constexpr size_t kMinSecretBytes = 16;
constexpr size_t kMaxSecretBytes = 4096;
constexpr size_t kMaxToolBytes = 32;
constexpr size_t kMaxKeyBytes = size_t{1} << 20;
constexpr size_t kMaxLabelBytes = 200;
// Each edit of a header leaves a variant, and a miss would otherwise have to try them all.
constexpr int kMaxOwnVariantsTried = 16;
// A pin covers a source key in every scope, so uploads under it would otherwise be without bound.
constexpr int64_t kMaxPinnedVariants = 16;
// This keeps a made-up duration from overflowing the sum of them.
constexpr int64_t kMaxCompileMicroseconds = int64_t{86'400} * 1'000'000;

std::string ForPeople(absl::string_view text) {
  return absl::CHexEscape(text.substr(0, kMaxLabelBytes));
}

}  // namespace

absl::StatusOr<std::string> ScopeOf(const v1::Scope& scope, const daemon::Caller& caller) {
  if (scope.secret().size() < kMinSecretBytes || scope.secret().size() > kMaxSecretBytes) {
    return absl::InvalidArgumentError(absl::StrCat("a scope's secret has from ", kMinSecretBytes,
                                                   " to ", kMaxSecretBytes, " bytes"));
  }
  return Sha256()
      .AddField("kiln scope 1")
      .AddField(scope.across_users() ? "" : absl::StrCat(caller.uid))
      .AddField(scope.secret())
      .Finish();
}

absl::StatusOr<cache::Query> Identify(const v1::Command& command, const daemon::Caller& caller) {
  const std::string& tool = command.tool();
  const auto allowed = [](char c) { return absl::ascii_islower(c) || c == '-'; };
  if (tool.empty() || tool.size() > kMaxToolBytes || !std::ranges::all_of(tool, allowed)) {
    return absl::InvalidArgumentError(Quote(tool) + " is not a tool's name, such as nvcc");
  }
  if (command.ByteSizeLong() > kMaxKeyBytes) {
    return absl::InvalidArgumentError("a command's key is larger than 1 MiB");
  }
  KILN_ASSIGN_OR_RETURN(const std::string scope, ScopeOf(command.scope(), caller));
  std::vector<cache::KeyInput> inputs = {{"command", tool}};
  for (const std::string& part : command.key_parts()) inputs.push_back({"part", part});
  return cache::Query{cache::SourceKey(inputs), scope};
}

v1::Artifact ToResult(const cache::Query& command, const v1::FinishRequest& upload) {
  v1::Artifact result;
  result.set_cubin(upload.result());
  result.set_record(upload.record());
  v1::ArtifactMetadata& metadata = *result.mutable_metadata();
  metadata.set_source_key(command.source_key);
  metadata.set_scope(command.compiler_build);
  metadata.set_compiler_build(absl::StrCat(metadata.scope(), ":", Sha256Hex(upload.inputs())));
  metadata.set_compiler(upload.command().tool());
  metadata.set_label(ForPeople(upload.label()));
  metadata.set_arch(ForPeople(upload.arch()));
  metadata.set_compile_microseconds(
      std::clamp<int64_t>(upload.compile_microseconds(), 0, kMaxCompileMicroseconds));
  metadata.set_cubin_bytes(std::ssize(upload.result()));
  metadata.set_cubin_sha256(Sha256Hex(upload.result()));
  metadata.set_created_unix_seconds(std::time(nullptr));
  return result;
}

std::optional<v1::Artifact> FindResult(daemon::Tiers& tiers, const cache::Query& command,
                                       VariantFilter wanted, cache::Store::Use use) {
  const std::string own_prefix = command.compiler_build + ":";
  int own = 0;
  for (const std::string& variant : tiers.store.Builds(command.source_key, own_prefix)) {
    if (variant.starts_with(own_prefix) && ++own > kMaxOwnVariantsTried) continue;
    if (!wanted(variant)) continue;
    std::optional<v1::Artifact> stored = tiers.store.Get({command.source_key, variant}, use);
    if (stored && stored->metadata().compiler_build() == variant) return stored;
  }
  for (const auto& bundle : tiers.bundles) {
    std::vector<v1::Artifact> bundled = bundle->GetAll(command.source_key);
    std::ranges::reverse(bundled);  // The last was served last.
    for (v1::Artifact& result : bundled) {
      if (wanted(result.metadata().compiler_build())) return std::move(result);
    }
  }
  return std::nullopt;
}

bool KeepResult(daemon::Tiers& tiers, const v1::Artifact& result, cache::Owner owner) {
  return tiers.store.PinnedBuilds(result.metadata().source_key()) < kMaxPinnedVariants &&
         tiers.store.Put(result, cache::Store::Origin::kLocal, {owner}).value_or(false);
}

void OpenToAllScopes(v1::Artifact& artifact) {
  v1::ArtifactMetadata& metadata = *artifact.mutable_metadata();
  if (metadata.scope().empty()) return;
  metadata.mutable_compiler_build()->replace(0, metadata.scope().size(), kAllScopes);
  metadata.set_scope(kAllScopes);
}

void NoteRecord(cache::History& history, const v1::Artifact& artifact, cache::Owner owner) {
  if (artifact.record().empty()) return;
  const v1::ArtifactMetadata& metadata = artifact.metadata();
  v1::RecordsResponse::Entry entry;
  entry.set_record(artifact.record());
  entry.set_scope(metadata.scope());
  entry.set_source_key(metadata.source_key());
  history.Record({.kind = kHistoryKind,
                  .request = entry.SerializeAsString(),
                  .label = metadata.label(),
                  .owner = owner});
}

absl::StatusOr<v1::RecordsResponse> ListRecords(cache::History& history, const std::string& scope) {
  KILN_ASSIGN_OR_RETURN(const auto entries, history.List(kHistoryKind));
  v1::RecordsResponse response;
  for (const cache::History::Entry& stored : entries) {
    v1::RecordsResponse::Entry entry;
    if (stored.kind != kHistoryKind || !entry.ParseFromString(stored.request)) continue;
    if (entry.scope() == scope || entry.scope() == kAllScopes) {
      *response.add_entries() = std::move(entry);
    }
  }
  return response;
}

}  // namespace kiln::commands
