#include "daemon/rpc/administration.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "daemon/frontends/builtin/builtin_kernels.h"
#include "daemon/frontends/commands/results.h"

namespace kiln::daemon {
namespace {

// These are the history's entries that hold no source.
constexpr const char* kOpenKind = BuiltinKernels::kHistoryKind;
constexpr size_t kExportChunkBytes = size_t{1} << 20;
// No store could keep a bundle much larger than its cap, so none is spooled.
constexpr int64_t kSpoolAllowanceBytes = int64_t{64} << 20;

v1::BundleSummary Summarize(const v1::BundleIndex& index, int64_t bytes) {
  v1::BundleSummary summary;
  summary.set_entries(index.entries_size());
  summary.set_profiles(index.profiles_size());
  summary.set_bytes(bytes);
  return summary;
}

cache::Viewer ViewerOf(const Caller& caller) { return {caller.uid, caller.admin}; }

// Fails if the store has already lost sight of kernels that an export is expected to hold.
absl::Status CheckComplete(Tiers& tiers, bool pinned_only) {
  if (tiers.database.in_memory()) {
    return absl::FailedPreconditionError("the bundle would lack the stored kernels: " +
                                         tiers.database.Problem());
  }
  if (!pinned_only) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> keys, tiers.store.PinnedKeys());
  for (const std::string& key : keys) {
    if (tiers.store.Holds(key)) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("the pinned kernel ", absl::CHexEscape(key),
                     " is not in the store: prewarm again, or use `kiln pin --remove`"));
  }
  return absl::OkStatus();
}

// Adds every entry that is current at the start, or fails. Those that eviction would take first go
// first, and the last of a source key is the one that a bundle serves.
absl::Status AddStore(Tiers& tiers, bool pinned_only, const cache::Store::ScopeFilter& wanted,
                      cache::BundleWriter& bundle) {
  const int64_t repairs_before = tiers.database.repairs();
  KILN_ASSIGN_OR_RETURN(const std::vector<cache::Query> queries,
                        tiers.store.Current(pinned_only, wanted));
  for (const cache::Query& query : queries) {
    std::optional<v1::Artifact> artifact = tiers.store.Get(query, cache::Store::Use::kPeek);
    if (!artifact || artifact->metadata().compiler_build() != query.compiler_build) {
      if (tiers.database.repairs() > repairs_before) {
        return absl::DataLossError(
            "the store was damaged, so the bundle would lack kernels: prewarm again, then export");
      }
      return absl::AbortedError(
          "a kernel was evicted or could not be read, so the bundle would lack it: pin the "
          "kernels, "
          "or export again");
    }
    artifact->mutable_metadata()->clear_use_count();
    artifact->mutable_metadata()->clear_last_used_unix_seconds();
    commands::OpenToAllScopes(*artifact);
    KILN_RETURN_IF_ERROR(bundle.Add(*artifact));
  }
  return absl::OkStatus();
}

absl::Status SpoolError(const std::string& directory) {
  return absl::ResourceExhaustedError(
      ErrnoError("cannot spool the bundle in " + directory).message());
}

struct Spool {
  UniqueFd file;
  int64_t bytes = 0;
  bool pin = false;
};

absl::StatusOr<Spool> Receive(const std::string& directory, int64_t max_bytes,
                              absl::FunctionRef<bool(v1::ImportRequest*)> read) {
  std::string path = directory + "/import-XXXXXX";
  Spool spool = {UniqueFd(mkostemp(path.data(), O_CLOEXEC))};
  if (!spool.file) return SpoolError(directory);
  unlink(path.c_str());
  v1::ImportRequest request;
  for (bool first = true; read(&request); first = false) {
    if (first) spool.pin = request.pin();
    spool.bytes += std::ssize(request.chunk());
    if (spool.bytes - kSpoolAllowanceBytes > max_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the bundle is larger than the store's cap of ", max_bytes,
                       " bytes; raise --max-cache-size, or serve it with --bundle"));
    }
    if (!WriteAll(spool.file.get(), request.chunk())) return SpoolError(directory);
  }
  return spool;
}

}  // namespace

absl::StatusOr<v1::ListResponse> Administration::List(const v1::ListRequest& request,
                                                      const Caller& caller) {
  return tiers_.store.List(request, ViewerOf(caller));
}

absl::StatusOr<v1::GcResponse> Administration::Gc(const v1::GcRequest& request) {
  if (request.all()) compiler_.ForgetUsersHeaders();
  return tiers_.Gc(request, kOpenKind);
}

absl::StatusOr<v1::VerifyResponse> Administration::Verify() {
  KILN_ASSIGN_OR_RETURN(v1::VerifyResponse response, tiers_.store.Verify());
  for (const auto& bundle : tiers_.bundles) {
    response.set_checked(response.checked() + bundle->index().entries_size());
    if (!bundle->Verify().ok()) response.add_bundle_problems(bundle->Problem());
  }
  return response;
}

absl::StatusOr<v1::PinResponse> Administration::Pin(const v1::PinRequest& request) {
  v1::PinResponse response;
  if (request.all()) {
    if (!request.unpin()) return absl::InvalidArgumentError("`all` is only for removing pins");
    KILN_ASSIGN_OR_RETURN(const std::vector<std::string> keys, tiers_.store.PinnedKeys());
    response.mutable_source_keys()->Add(keys.begin(), keys.end());
  }
  for (const std::string& prefix : request.source_keys()) {
    KILN_ASSIGN_OR_RETURN(*response.add_source_keys(), tiers_.store.ResolvePrefix(prefix));
  }
  for (const std::string& key : response.source_keys()) {
    KILN_RETURN_IF_ERROR(tiers_.store.SetPinned(key, !request.unpin()));
  }
  return response;
}

absl::StatusOr<v1::HistoryResponse> Administration::History(const Caller& caller) {
  KILN_ASSIGN_OR_RETURN(const auto entries, tiers_.history.List(kOpenKind, ViewerOf(caller)));
  v1::HistoryResponse response;
  for (const cache::History::Entry& entry : entries) {
    // Only a client can replay a command, and only within its scope.
    if (entry.kind == commands::kHistoryKind) continue;
    v1::HistoryResponse::Entry& out = *response.add_entries();
    out.set_id(entry.id);
    out.set_label(entry.label);
    out.set_requests(entry.requests);
    out.set_launch_path_requests(entry.launch_path_requests);
    out.set_last_unix_seconds(entry.last_us / 1'000'000);
    if (entry.request.empty() || !out.mutable_key()->ParseFromString(entry.request)) continue;
    out.mutable_range()->set_first(entry.first_m);
    out.mutable_range()->set_last(entry.last_m);
  }
  return response;
}

absl::StatusOr<v1::ReplayResponse> Administration::Replay(const v1::ReplayRequest& request,
                                                          const Caller& caller) {
  KILN_ASSIGN_OR_RETURN(const cache::History::Entry entry,
                        tiers_.history.Find(request.id(), kOpenKind, ViewerOf(caller)));
  const auto replayer = replayers_.find(entry.kind);
  if (replayer == replayers_.end()) {
    return absl::UnimplementedError(absl::StrCat("this kilnd does not serve ", entry.kind));
  }
  Caller replaying = caller;
  replaying.replayed = {entry.owner, entry.last_us};
  KILN_ASSIGN_OR_RETURN(const auto artifacts, replayer->second->Replay(entry, replaying));
  v1::ReplayResponse response;
  for (const v1::Artifact& artifact : artifacts) {
    // An export then takes this build, and not one from before an upgrade.
    tiers_.store.Prefer({artifact.metadata().source_key(), artifact.metadata().compiler_build()});
    v1::Artifact& out = *response.add_artifacts();
    *out.mutable_metadata() = artifact.metadata();
    out.set_cache_hit(artifact.cache_hit());
  }
  return response;
}

absl::Status Administration::Export(const v1::ExportRequest& request,
                                    absl::FunctionRef<bool(const v1::ExportResponse&)> write,
                                    const Caller& caller) {
  std::vector<std::string> scopes(request.other_scopes().begin(), request.other_scopes().end());
  if (request.has_own_scope()) {
    KILN_ASSIGN_OR_RETURN(scopes.emplace_back(), commands::ScopeOf(request.own_scope(), caller));
  }
  int64_t left_out = 0;
  const auto wanted = [&](const std::string& scope) {
    const auto names_it = [&](const std::string& start) { return scope.starts_with(start); };
    const bool named = std::ranges::any_of(scopes, names_it);
    left_out += named ? 0 : 1;
    return named;
  };
  v1::ExportResponse message;
  const auto send = [&] {
    return write(message) ? absl::OkStatus() : absl::CancelledError("the caller has left");
  };
  cache::BundleWriter bundle([&](absl::string_view bytes) {
    for (; !bytes.empty(); bytes.remove_prefix(message.chunk().size())) {
      message.set_chunk(std::string{bytes.substr(0, kExportChunkBytes)});
      KILN_RETURN_IF_ERROR(send());
    }
    return absl::OkStatus();
  });
  KILN_RETURN_IF_ERROR(CheckComplete(tiers_, request.pinned_only()));
  KILN_RETURN_IF_ERROR(AddStore(tiers_, request.pinned_only(), wanted, bundle));
  KILN_ASSIGN_OR_RETURN(const std::vector<v1::Profile> profiles, tiers_.profiles.ListWhole());
  for (const v1::Profile& profile : profiles) bundle.Add(profile);
  KILN_RETURN_IF_ERROR(bundle.Finish());
  message.clear_chunk();
  *message.mutable_summary() = Summarize(bundle.index(), static_cast<int64_t>(bundle.bytes()));
  message.mutable_summary()->set_left_out(left_out);
  return send();
}

absl::StatusOr<v1::ImportResponse> Administration::Import(
    absl::FunctionRef<bool(v1::ImportRequest*)> read) {
  cache::Store& store = tiers_.store;
  KILN_ASSIGN_OR_RETURN(Spool spool, Receive(spool_directory_, store.max_bytes(), read));
  KILN_ASSIGN_OR_RETURN(const auto bundle, cache::Bundle::Open(std::move(spool.file)));
  const v1::BundleIndex& index = bundle->index();
  const int64_t evictions_before = store.evictions();
  for (const v1::BundleIndex::Entry& entry : index.entries()) {
    KILN_ASSIGN_OR_RETURN(const v1::Artifact artifact, bundle->Read(entry));
    if (spool.pin) KILN_RETURN_IF_ERROR(store.SetPinned(entry.source_key(), true));
    const bool built_in = artifact.details().empty() && artifact.metadata().scope().empty();
    const cache::Claim claim = {built_in ? cache::kBuiltIn : cache::kUnknownUser};
    commands::NoteRecord(tiers_.history, artifact, claim.owner);
    KILN_RETURN_IF_ERROR(store.Put(artifact, cache::Store::Origin::kImported, claim).status());
  }
  KILN_RETURN_IF_ERROR(tiers_.profiles.Put({index.profiles().begin(), index.profiles().end()}));
  log::Info("imported", {{"entries", index.entries_size()}, {"profiles", index.profiles_size()}});
  v1::ImportResponse response;
  *response.mutable_summary() = Summarize(index, spool.bytes);
  response.set_evicted_entries(store.evictions() - evictions_before);
  response.set_dropped_entries(std::ranges::count_if(
      index.entries(), [&](const auto& entry) { return !store.Holds(entry.source_key()); }));
  return response;
}

}  // namespace kiln::daemon
