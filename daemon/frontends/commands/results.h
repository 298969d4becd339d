#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/build/caller.h"
#include "daemon/build/tiers.h"
#include "kiln/v1/commands.pb.h"

// The results of commands are artifacts like any other. The source key is the command's, and the
// compiler build is a variant: the scope, a colon and a digest of the inputs. A scope sees its own
// variants and the imported ones, and nothing else.
namespace kiln::commands {

// The history's entries of this kind are RecordsResponse.Entry messages.
inline constexpr const char* kHistoryKind = "kiln.v1.Commands";

using VariantFilter = absl::FunctionRef<bool(const std::string& variant)>;

// Returns the digest that stands for a scope. It gives no way into the scope, so anyone may see it.
absl::StatusOr<std::string> ScopeOf(const v1::Scope& scope, const daemon::Caller& caller);

// Returns the command's source key, with its scope in place of the compiler build.
absl::StatusOr<cache::Query> Identify(const v1::Command& command, const daemon::Caller& caller);

v1::Artifact ToResult(const cache::Query& command, const v1::FinishRequest& upload);

// Returns the first result that the scope may see and that is `wanted`. The scope's own, of which
// only the latest used count, come before the imported ones, and those before the bundles'.
std::optional<v1::Artifact> FindResult(daemon::Tiers& tiers, const cache::Query& command,
                                       VariantFilter wanted, cache::Store::Use use);

// Returns false if the store has not kept the result.
bool KeepResult(daemon::Tiers& tiers, const v1::Artifact& result, cache::Owner owner);

// Takes a result out of its scope, for a bundle. Any other artifact stays as it is.
void OpenToAllScopes(v1::Artifact& artifact);

// Puts the artifact's record into the history, if it has one.
void NoteRecord(cache::History& history, const v1::Artifact& artifact, cache::Owner owner);

absl::StatusOr<v1::RecordsResponse> ListRecords(cache::History& history, const std::string& scope);

}  // namespace kiln::commands
