#include "base/files.h"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "base/unique_fd.h"

namespace kiln {

absl::Status ErrnoError(absl::string_view what) {
  const int error = errno;
  const std::string message = absl::StrCat(what, ": ", std::generic_category().message(error));
  if (error == ENOENT) return absl::NotFoundError(message);
  if (error == EACCES || error == EPERM) return absl::PermissionDeniedError(message);
  return absl::UnavailableError(message);
}

absl::Status ReadPieces(const std::string& path,
                        absl::FunctionRef<bool(absl::string_view)> consume) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return ErrnoError("cannot open " + path);
  std::array<char, 1 << 16> buffer;
  for (;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
    if (count < 0) return ErrnoError("cannot read " + path);
    if (count == 0 || !consume({buffer.data(), static_cast<size_t>(count)})) {
      return absl::OkStatus();
    }
  }
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  std::string content;
  KILN_RETURN_IF_ERROR(ReadPieces(path, [&](absl::string_view piece) {
    absl::StrAppend(&content, piece);
    return content.size() <= max_bytes;
  }));
  if (content.size() > max_bytes) {
    return absl::OutOfRangeError(absl::StrCat(path, " is longer than ", max_bytes, " bytes"));
  }
  return content;
}

absl::StatusOr<std::string> Sha256OfFile(const std::string& path) {
  Sha256 hash;
  KILN_RETURN_IF_ERROR(ReadPieces(path, [&](absl::string_view piece) {
    hash.Add(piece);
    return true;
  }));
  return hash.Finish();
}

bool WriteAll(int fd, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

absl::Status WriteFile(const std::string& path, absl::string_view content) {
  UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) return ErrnoError("cannot create " + path);
  if (!WriteAll(file.get(), content) || close(file.release()) != 0) {
    return ErrnoError("cannot write " + path);
  }
  return absl::OkStatus();
}

std::string RefuseTilde(const std::string& path) {
  return path.starts_with('~') ? "'~' is not expanded here, so write the whole path" : "";
}

}  // namespace kiln
