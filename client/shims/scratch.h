#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "client/shims/arguments.h"

namespace kiln::nvcc {

// This is how a program ended, and what it printed.
struct Ending {
  int wait_status = 0;
  std::string standard_output;
  std::string standard_error;

  // Prints what the program did, on the streams that it used.
  void Print() const;
};

// This is a private, temporary folder, which goes with its contents when this does.
class Scratch {
 public:
  static absl::StatusOr<Scratch> Create();
  Scratch(Scratch&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  Scratch& operator=(Scratch&&) = delete;
  ~Scratch();

  std::string operator/(const std::string& name) const { return path_ / name; }

  // Runs a command as RunWrapped does, and keeps what it prints.
  absl::StatusOr<Ending> Run(const Words& command) const;

 private:
  explicit Scratch(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

// Makes the file's folders, and replaces it in one step, so that no reader sees a part of it.
absl::Status ReplaceFile(const std::filesystem::path& path, const std::string& content,
                         std::filesystem::perms mode = std::filesystem::perms{0644});

}  // namespace kiln::nvcc
