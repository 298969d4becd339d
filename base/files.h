#pragma once

#include <cstddef>
#include <limits>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln {

// Returns "`what`: the text of errno", as NotFound, PermissionDenied or Unavailable.
absl::Status ErrnoError(absl::string_view what);

// Calls `consume` with each piece of the file, until it ends or `consume` returns false.
absl::Status ReadPieces(const std::string& path,
                        absl::FunctionRef<bool(absl::string_view)> consume);

// Fails with OutOfRange, without reading on, if the file is longer than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t max_bytes = std::numeric_limits<size_t>::max());

// Returns it in hexadecimal.
absl::StatusOr<std::string> Sha256OfFile(const std::string& path);

// Returns false, with errno set, if `fd` does not take all of `bytes`.
bool WriteAll(int fd, absl::string_view bytes);

// Creates or truncates the file.
absl::Status WriteFile(const std::string& path, absl::string_view content);

// Checks a flag's path, and returns the complaint if there is one. No shell expands "~" in a config
// file or after "--flag=", so a folder of that name would be made.
std::string RefuseTilde(const std::string& path);

}  // namespace kiln
