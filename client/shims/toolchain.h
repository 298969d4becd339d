#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "kiln/v1/nvcc.pb.h"

namespace kiln::nvcc {

// Asks `nvcc` which programs and include folders it uses with that -ccbin, which may be empty, and
// takes the programs' digests. The answer is kept in the user's folder until one of them changes.
absl::StatusOr<v1::NvccToolchain> IdentifyToolchain(const std::string& nvcc,
                                                    const std::string& host_compiler);

// Returns false if a program has changed since then.
bool IsCurrent(const v1::NvccToolchain& toolchain);

}  // namespace kiln::nvcc
