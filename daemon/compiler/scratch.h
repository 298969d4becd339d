#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace kiln::compiler {

// A new private directory, deleted with this object.
class ScratchDirectory {
 public:
  // Also makes `parent`, if someone has cleaned it away.
  static absl::StatusOr<ScratchDirectory> Create(const std::string& parent);

  ScratchDirectory(ScratchDirectory&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  ~ScratchDirectory();

  const std::string& path() const { return path_; }

 private:
  explicit ScratchDirectory(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace kiln::compiler
