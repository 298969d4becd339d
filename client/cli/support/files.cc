#include "client/cli/support/files.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "absl/strings/str_cat.h"

namespace kiln::cli {
namespace {

absl::Status FileError(absl::string_view verb, const std::string& path) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot ", verb, " ", path, ": ", std::strerror(errno)));
}

bool WriteWhole(const std::string& path, const char* mode, absl::string_view content) {
  FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return false;
  const bool written = std::fwrite(content.data(), 1, content.size(), file) == content.size();
  return std::fclose(file) == 0 && written;
}

}  // namespace

absl::StatusOr<std::string> ReadInput(const std::string& path, size_t max_bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(
      path == "-" ? fdopen(dup(STDIN_FILENO), "r") : std::fopen(path.c_str(), "re"), std::fclose);
  if (file == nullptr) return FileError("read", path);
  std::string content;
  std::array<char, 1 << 16> buffer{};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    content.append(buffer.data(), count);
    if (content.size() > max_bytes) {
      return absl::OutOfRangeError(
          absl::StrCat(path, " is larger than the limit of ", max_bytes, " bytes"));
    }
  }
  if (std::ferror(file.get()) != 0) return FileError("read", path);
  return content;
}

absl::Status WriteOutput(const std::string& path, absl::string_view content) {
  std::error_code ignored;
  const std::filesystem::file_status existing = std::filesystem::symlink_status(path, ignored);
  if (exists(existing) && !is_regular_file(existing)) {
    return WriteWhole(path, "we", content) ? absl::OkStatus() : FileError("write", path);
  }
  const std::string partial = absl::StrCat(path, ".partial-", getpid());
  if (WriteWhole(partial, "wxe", content) && std::rename(partial.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status error = FileError("write", path);
  std::filesystem::remove(partial, ignored);
  return error;
}

}  // namespace kiln::cli
