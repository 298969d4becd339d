#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/tools/support/families.h"
#include "client/tools/support/request.h"

namespace kiln::tools {

inline constexpr size_t kMaxShapes = 20'000;

// Reads a table whose columns are m, op and the families' parameters. `defaults` gives what a row
// leaves out. The error names the bad rows by `name`, line and cause.
absl::StatusOr<RequestList> ParseShapesFile(absl::string_view name, absl::string_view bytes,
                                            const Families& families,
                                            const v1::RequestKey& defaults);

// Reads such a table from a file, and prints its notes.
absl::StatusOr<std::vector<Request>> ReadShapesFile(const std::string& path,
                                                    const Families& families,
                                                    const v1::RequestKey& defaults);

}  // namespace kiln::tools
