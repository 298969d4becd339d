#pragma once

#include <string>

namespace kiln::testing {

// A new folder under `parent`, short enough for socket paths, removed with all that it holds.
class TempDir {
 public:
  TempDir() : TempDir("/tmp") {}
  explicit TempDir(const std::string& parent);
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

// Empty if the file cannot be read.
std::string ReadFile(const std::string& path);

// Makes the folders on the way.
void WriteFile(const std::string& path, const std::string& content);

}  // namespace kiln::testing
