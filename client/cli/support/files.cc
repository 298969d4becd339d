#include "client/cli/support/files.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"

namespace kiln::cli {

absl::StatusOr<std::string> ReadInput(const std::string& path, size_t max_bytes) {
  return ReadFile(path == "-" ? "/dev/stdin" : path, max_bytes);
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  std::error_code ignored;
  const std::filesystem::file_status existing = std::filesystem::symlink_status(path_, ignored);
  if (!exists(existing) || is_regular_file(existing)) {
    partial_ = absl::StrCat(path_, ".partial-", getpid());
  }
}

OutputFile::~OutputFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

absl::Status OutputFile::Append(absl::string_view bytes) {
  if (path_ == "-") {
    return absl::InvalidArgumentError(
        "cannot write to \"-\": standard output carries the report, so name a file");
  }
  if (!stream_.is_open()) stream_.open(partial_.empty() ? path_ : partial_, std::ios::binary);
  stream_.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return Check();
}

absl::Status OutputFile::Commit() {
  KILN_RETURN_IF_ERROR(Append(""));
  stream_.close();
  if (stream_ && !partial_.empty() && std::rename(partial_.c_str(), path_.c_str()) != 0) {
    stream_.setstate(std::ios::failbit);
  }
  return Check();
}

absl::Status OutputFile::Check() const {
  return stream_ ? absl::OkStatus() : ErrnoError("cannot write " + path_);
}

absl::Status WriteOutput(const std::string& path, absl::string_view content) {
  OutputFile file(path);
  KILN_RETURN_IF_ERROR(file.Append(content));
  return file.Commit();
}

}  // namespace kiln::cli
