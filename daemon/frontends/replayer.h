#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cache/history.h"
#include "daemon/build/caller.h"
#include "kiln/v1/artifact.pb.h"

namespace kiln::daemon {

// This is a service that records its requests in the history.
class Replayer {
 public:
  virtual ~Replayer() = default;

  // Prewarms what `entry` asked for, without recording it again, and leaves the cubins out.
  virtual absl::StatusOr<std::vector<v1::Artifact>> Replay(const cache::History::Entry& entry,
                                                           const Caller& caller) = 0;
};

// The keys are the `kind` of the entries that each records.
using Replayers = std::map<std::string, Replayer*>;

}  // namespace kiln::daemon
