#include "client/shims/scratch.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>

#include "base/child.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "base/unique_fd.h"

namespace kiln::nvcc {

namespace fs = std::filesystem;

void Ending::Print() const {
  WriteAll(STDOUT_FILENO, standard_output);
  WriteAll(STDERR_FILENO, standard_error);
}

absl::StatusOr<Scratch> Scratch::Create() {
  std::error_code unusable;
  fs::path parent = fs::temp_directory_path(unusable);
  if (!parent.is_absolute()) parent = "/tmp";
  std::string path = parent / "kiln-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return ErrnoError("cannot create " + path);
  return Scratch(path);
}

Scratch::~Scratch() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

absl::StatusOr<Ending> Scratch::Run(const Words& command) const {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC;
  const UniqueFd output(open((path_ / "stdout").c_str(), kFlags, 0600));
  const UniqueFd errors(open((path_ / "stderr").c_str(), kFlags, 0600));
  if (!output || !errors) return ErrnoError("cannot write to " + path_.native());
  Ending ending;
  KILN_ASSIGN_OR_RETURN(ending.wait_status, RunWrapped(command, output.get(), errors.get()));
  KILN_ASSIGN_OR_RETURN(ending.standard_output, ReadFile(path_ / "stdout"));
  KILN_ASSIGN_OR_RETURN(ending.standard_error, ReadFile(path_ / "stderr"));
  return ending;
}

absl::Status ReplaceFile(const fs::path& path, const std::string& content, fs::perms mode) {
  std::error_code seen_below;
  fs::create_directories(path.parent_path(), seen_below);
  std::string partial = path.parent_path() / ".partial-XXXXXX";
  const UniqueFd file(mkostemp(partial.data(), O_CLOEXEC));
  if (file && WriteAll(file.get(), content) && fchmod(file.get(), static_cast<mode_t>(mode)) == 0 &&
      rename(partial.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status failure = ErrnoError("cannot write " + path.native());
  if (file) unlink(partial.c_str());
  return failure;
}

}  // namespace kiln::nvcc
