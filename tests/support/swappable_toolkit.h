#pragma once

#include <filesystem>
#include <fstream>
#include <string>

#include "tests/support/temp_dir.h"

namespace kiln::testing {

// A toolkit whose NVRTC can be replaced under a daemon, as a package manager would. Its two builds
// differ by a trailing byte, so they compile alike and have different digests.
class SwappableToolkit {
 public:
  explicit SwappableToolkit(const std::string& nvrtc_library) {
    namespace fs = std::filesystem;
    const fs::path original = fs::canonical(nvrtc_library);
    const fs::path folder = dir_ / "lib";
    fs::create_directory(folder);
    for (const fs::path& file : fs::directory_iterator(original.parent_path())) {
      if (file.filename().native().starts_with("libnvrtc-builtins.so.")) {
        fs::create_symlink(file, folder / file.filename());
      }
    }
    for (const char* build : {"0", "1"}) {
      fs::copy_file(original, dir_ / build);
      std::ofstream(dir_ / build, std::ios::app) << build;
    }
    library_ = folder / original.filename();
    Swap();
  }

  void Swap() {
    installed_ = 1 - installed_;
    std::filesystem::create_hard_link(dir_ / std::to_string(installed_), dir_ / "new");
    std::filesystem::rename(dir_ / "new", library_);
  }

  void Remove() { std::filesystem::remove(library_); }

  std::string path() const { return dir_.path(); }
  // 0 or 1.
  int installed() const { return installed_; }

 private:
  TempDir dir_;
  std::string library_;
  int installed_ = 1;
};

}  // namespace kiln::testing
