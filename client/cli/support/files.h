#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln::cli {

// Reads a file or a pipe, and refuses it once it passes `max_bytes`. "-" is standard input.
absl::StatusOr<std::string> ReadInput(const std::string& path, size_t max_bytes);

// Replaces a file whole or not at all. A device or a pipe is written to as it is.
absl::Status WriteOutput(const std::string& path, absl::string_view content);

}  // namespace kiln::cli
