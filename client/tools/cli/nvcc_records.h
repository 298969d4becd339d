#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/shims/record.h"
#include "client/tools/support/daemon.h"
#include "kiln/v1/artifact.pb.h"
#include "kiln/v1/commands.pb.h"
#include "kiln/v1/nvcc.pb.h"

namespace kiln::tools::cli {

struct RecordedCommand {
  v1::NvccRecord record;
  std::string source_key;
  bool is_imported = false;
};

// Returns the scope that this user's compiles are in.
absl::StatusOr<v1::Scope> OwnScope(const Daemon& daemon);

// Returns the nvcc commands of that scope and the imported ones, the latest built first.
absl::StatusOr<std::vector<RecordedCommand>> FetchRecords(Daemon& daemon);

// Runs a command again through the stand-in. The artifact has only its source key and whether it
// was a hit. It is thread-safe.
absl::StatusOr<v1::Artifact> ReplayRecord(const Daemon& daemon, const v1::NvccRecord& record,
                                          const nvcc::Installation& installation);

}  // namespace kiln::tools::cli
