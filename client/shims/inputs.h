#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/shims/compilation.h"
#include "kiln/v1/nvcc.pb.h"

// A result holds while the compiler would read the same headers again. That takes more than the
// content of those that it read: no other file may have come to lie earlier on the search path, and
// each __has_include must still get its answer. So a result also lists where no file was.
namespace kiln::nvcc {

using Inputs = google::protobuf::RepeatedPtrField<v1::NvccInput>;

// Retraces a compile that began at `start`, from FenceFileTimes, and read the files at `paths`.
// Fails, saying why, if its result depends on something else or if a file has changed since.
absl::StatusOr<Inputs> TraceInputs(const Compilation& compilation, const Words& paths,
                                   int64_t start);

// Fails with the first of `inputs` that is not so here.
absl::Status CheckInputs(const Inputs& inputs, const Folders& folders);

}  // namespace kiln::nvcc
