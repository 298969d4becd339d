#include "daemon/compiler/scratch.h"

#include <cstdlib>
#include <filesystem>

#include "base/files.h"
#include "base/status_macros.h"

namespace kiln::compiler {

bool HasRoomForPch(const std::string& directory) {
  constexpr uintmax_t kRoomBytes = 32 << 20;
  std::error_code missing;  // ScratchDirectory makes it again, or reports why not.
  return std::filesystem::space(directory, missing).available >= kRoomBytes || missing;
}

absl::StatusOr<ScratchDirectory> ScratchDirectory::Create(const std::string& parent) {
  std::error_code reported_by_mkdtemp;
  std::filesystem::create_directories(parent, reported_by_mkdtemp);
  std::string path = parent + "/XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    return absl::UnavailableError(ErrnoError("cannot make a directory in " + parent).message());
  }
  return ScratchDirectory(std::move(path));
}

absl::Status ScratchDirectory::Write(const std::string& folder, const Headers& headers) const {
  for (const auto& [name, content] : headers) {
    const std::filesystem::path file = std::filesystem::path(path_) / folder / name;
    std::error_code reported_by_write;
    std::filesystem::create_directories(file.parent_path(), reported_by_write);
    KILN_RETURN_IF_ERROR(WriteFile(file, content));
  }
  return absl::OkStatus();
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code left_for_next_start;
  if (!path_.empty()) std::filesystem::remove_all(path_, left_for_next_start);
}

}  // namespace kiln::compiler
