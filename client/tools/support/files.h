#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/unique_fd.h"

namespace kiln::tools {

// Reads a file or a pipe, and refuses it once it passes `max_bytes`. "-" is standard input.
absl::StatusOr<std::string> ReadInput(const std::string& path, size_t max_bytes);

// Replaces a file whole or not at all, and keeps its mode, its owner and the links that lead to it.
// A device or a pipe is written to as it is. "-" is refused.
class OutputFile {
 public:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  absl::Status Append(absl::string_view bytes);
  absl::Status Commit();

 private:
  absl::Status Open();
  absl::Status Failure() const;

  std::string path_;
  UniqueFd file_;
  // Commit renames the one to the other. Both are empty when writing in place.
  std::string partial_;
  std::string target_;
};

absl::Status WriteOutput(const std::string& path, absl::string_view content);

}  // namespace kiln::tools
