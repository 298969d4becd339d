#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace kiln::nvcc {

// Returns the toolkit that JITs would choose here, seen through any shadow: that of $CUDA_HOME,
// $CUDA_PATH, the nvcc on PATH or /usr/local/cuda. Fails if it has no nvcc.
absl::StatusOr<std::string> FindToolkit();

// Returns true if the nvcc on PATH is another than this toolkit's, seen through any shadow.
bool PathHasAnotherNvcc(const std::string& toolkit);

// Returns the path of the kiln-nvcc that came with this program.
absl::StatusOr<std::string> FindStandIn();

// A shadow is a folder of links to all of a toolkit, except that its nvcc starts the stand-in.
struct Shadow {
  // Makes it under `parent`, or brings it up to date. Its path depends only on those of `parent`
  // and the toolkit, since FlashInfer rebuilds everything when a command's text changes.
  static absl::StatusOr<Shadow> Make(const std::filesystem::path& parent,
                                     const std::string& toolkit, const std::string& stand_in);

  std::string home;
  // This holds only nvcc. A toolkit's own bin/ may be /usr/bin, which must not move ahead on PATH.
  std::string path_entry;
};

// Makes `link` lead to `target`, in one step. Any number of processes may do so at once.
absl::Status SetLink(const std::filesystem::path& link, const std::filesystem::path& target);

// Returns a word as a shell would need it.
std::string ShellQuote(const std::string& word);

}  // namespace kiln::nvcc
