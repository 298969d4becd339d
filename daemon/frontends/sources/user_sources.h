#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/lru_cache.h"
#include "daemon/build/provider.h"
#include "daemon/frontends/replayer.h"
#include "daemon/frontends/sources/attempts.h"
#include "daemon/frontends/sources/libraries.h"
#include "daemon/frontends/sources/settings.h"
#include "kiln/v1/sources.pb.h"

namespace kiln::sources {

// Answers the Sources service. It is thread-safe.
class UserSources : public daemon::Replayer {
 public:
  // Its history entries hold a v1::CompileRequest.
  static constexpr const char* kHistoryKind = "sources";

  UserSources(const Settings& settings, compiler::Compiler& compiler, daemon::Provider& provider,
              cache::History& history);

  absl::StatusOr<v1::CompileResponse> Compile(const v1::CompileRequest& request,
                                              const daemon::Caller& caller);

  absl::StatusOr<std::vector<v1::Artifact>> Replay(const cache::History::Entry& entry,
                                                   const daemon::Caller& caller) override;

 private:
  absl::StatusOr<v1::Artifact> Fetch(const v1::CompileRequest& request,
                                     const daemon::Caller& caller);
  // Sets `spoilt` if the headers on disk changed under a compile.
  absl::StatusOr<v1::Artifact> TryAttempts(const compiler::Job& job,
                                           const v1::CompileRequest& request,
                                           const daemon::Caller& caller, bool& spoilt);

  static constexpr size_t kRememberedSuccesses = 16384;

  const bool enabled_;
  const Libraries libraries_;
  // This is the attempt that compiled each source which an earlier one rejected, so that a hit need
  // not wait for that rejection again.
  LruCache<Attempt> successes_{kRememberedSuccesses};
  compiler::Compiler& compiler_;
  daemon::Provider& provider_;
  cache::History& history_;
};

}  // namespace kiln::sources
