#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/shims/compilation.h"
#include "client/shims/inputs.h"
#include "client/shims/scratch.h"

// A record keeps a command with the files that a JIT generated for it. What a package installed is
// left out, since a replay is for an image that has another version of that.
namespace kiln::nvcc {

// Returns a serialized NvccRecord, or nothing if the source is too large for the history.
std::string MakeRecord(const Compilation& compilation, const Inputs& inputs,
                       const std::string& refusal);

// This is where the image that replays has what the records name.
struct Installation {
  std::string toolkit;
  // These are the folders that Python imports from.
  Words package_folders;
};

struct Replay {
  Words arguments;
  // Each is NAME=VALUE, or the bare name of one that must not be set.
  Words variables;
  std::string working_folder;
};

// Writes into `scratch` the files that this image lacks, and returns the command for nvcc.
absl::StatusOr<Replay> Stage(const v1::NvccRecord& record, const Installation& installation,
                             const Scratch& scratch);

}  // namespace kiln::nvcc
