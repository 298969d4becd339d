#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/gate.h"
#include "daemon/provider.h"
#include "daemon/replayer.h"
#include "daemon/sources/libraries.h"
#include "daemon/sources/settings.h"
#include "kiln/v1/sources.pb.h"

namespace grpc {
class Service;
}

namespace kiln::sources {

// The call of the Sources service. Thread-safe.
class UserSources : public daemon::Replayer {
 public:
  // Its history entries hold a v1::CompileRequest.
  static constexpr const char* kHistoryKind = "sources";

  // `toolkit` is as in compiler::Options.
  UserSources(const Settings& settings, const std::string& toolkit, daemon::Provider& provider,
              cache::History& history);

  absl::StatusOr<v1::CompileResponse> Compile(const v1::CompileRequest& request,
                                              const daemon::Caller& caller);

  absl::StatusOr<std::vector<v1::Artifact>> Replay(const cache::History::Entry& entry,
                                                   const daemon::Caller& caller) override;

 private:
  absl::StatusOr<v1::Artifact> Fetch(const v1::CompileRequest& request,
                                     const daemon::Caller& caller);

  const bool enabled_;
  const Libraries libraries_;
  daemon::Provider& provider_;
  cache::History& history_;
};

std::unique_ptr<grpc::Service> MakeSourcesService(daemon::Gate& gate, UserSources& sources);

}  // namespace kiln::sources
