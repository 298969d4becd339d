#pragma once

#include <cstddef>
#include <fstream>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln::cli {

// Reads a file or a pipe, and refuses it once it passes `max_bytes`. "-" is standard input.
absl::StatusOr<std::string> ReadInput(const std::string& path, size_t max_bytes);

// Replaces a file whole or not at all. A device, a pipe or a link is written to as it is.
// "-" is refused.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  absl::Status Append(absl::string_view bytes);
  absl::Status Commit();

 private:
  absl::Status Check() const;

  std::string path_;
  std::string partial_;  // Empty when writing in place.
  std::ofstream stream_;
};

absl::Status WriteOutput(const std::string& path, absl::string_view content);

}  // namespace kiln::cli
