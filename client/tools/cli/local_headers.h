#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "kiln/v1/sources.pb.h"

namespace kiln::tools::cli {

// The daemon cannot read the caller's files. This puts the source at `path` into `request`, with
// every header that it reaches beside itself or in `include_directories`, as a compiler would find
// them. Any other include is left for the daemon's libraries and toolkit. "-" is standard input.
// The defines must be in `request` already, since one may name a header.
absl::Status AddSourceAndHeaders(const std::string& path,
                                 const std::vector<std::string>& include_directories,
                                 v1::CompileRequest& request);

}  // namespace kiln::tools::cli
