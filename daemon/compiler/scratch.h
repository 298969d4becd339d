#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "daemon/compiler/compiler.h"

namespace kiln::compiler {

// This is where a job's own headers lie in its directory. Logs are shown without it.
inline constexpr char kHeadersFolder[] = "kiln-headers/";

// This is the folder in a compiler's `directory` under which all scratch directories lie.
inline std::string ScratchRoot(const std::string& directory) { return directory + "/scratch"; }

// NVRTC maps a precompiled header's heap from a file, and dies or claims to be out of memory when
// the disk cannot back it. Light headers need a few megabytes.
bool HasRoomForPch(const std::string& directory);

// This is a new private directory, deleted with this object.
class ScratchDirectory {
 public:
  // Also makes `parent`, if someone has cleaned it away.
  static absl::StatusOr<ScratchDirectory> Create(const std::string& parent);

  ScratchDirectory(ScratchDirectory&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  ~ScratchDirectory();

  const std::string& path() const { return path_; }

  // Writes each header to `folder`/its name.
  absl::Status Write(const std::string& folder, const Headers& headers) const;

 private:
  explicit ScratchDirectory(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace kiln::compiler
