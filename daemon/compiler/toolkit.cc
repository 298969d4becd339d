#include "daemon/compiler/toolkit.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <initializer_list>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace kiln::compiler {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// What each pattern matches under `root`, in the patterns' order and then newest version first.
Paths Glob(const std::string& root, std::initializer_list<const char*> patterns) {
  const std::string escaped =
      absl::StrReplaceAll(root, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  Paths found;
  for (const char* pattern : patterns) {
    glob_t matches{};
    if (glob((escaped + "/" + pattern).c_str(), GLOB_NOSORT, nullptr, &matches) == 0) {
      const auto first =
          found.insert(found.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
      std::sort(first, found.end(), [](const std::string& a, const std::string& b) {
        return strverscmp(a.c_str(), b.c_str()) > 0;
      });
    }
    globfree(&matches);
  }
  return found;
}

std::string FirstOf(const Paths& paths) { return paths.empty() ? "" : paths.front(); }

std::string RealPath(const std::string& path) {
  std::error_code missing;
  return fs::canonical(path, missing);
}

std::string FindOnPath(const char* program) {
  for (const absl::string_view directory : absl::StrSplit(Variable("PATH"), ':')) {
    const fs::path path = fs::path(std::string(directory)) / program;
    // ccache poses as gcc, but needs a home to write to.
    if (fs::path(RealPath(path)).filename() == "ccache") continue;
    if (path.is_absolute() && access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

// The folder above the bin/ that holds `program`.
std::string PrefixOf(const fs::path& program) { return program.parent_path().parent_path(); }

Paths DefaultLocations() {
  const std::string home = Variable("HOME");
  // <site-packages>/kiln, if this program came in a wheel.
  const std::string own_prefix = PrefixOf(RealPath("/proc/self/exe"));
  Paths locations = {Variable("CUDA_HOME"), Variable("CUDA_PATH"),
                     PrefixOf(RealPath(FindOnPath("nvcc"))), "/usr/local/cuda",
                     // The rest are where pip puts NVIDIA's wheels.
                     own_prefix, fs::path(own_prefix).replace_filename("nvidia"),
                     Variable("VIRTUAL_ENV"), Variable("CONDA_PREFIX"),
                     PrefixOf(FindOnPath("python3")), home.empty() ? "" : home + "/.local",
                     "/usr/local"};
  std::erase(locations, "");
  return locations;
}

// `location` may be a toolkit, or any folder from a Python prefix down to one of NVIDIA's wheels.
Paths RootsUnder(const std::string& location) {
  Paths roots = {location};
  for (const std::string& wheels :
       Glob(location, {".", "nvidia", "lib/python3*/*-packages/nvidia"})) {
    const Paths found = Glob(wheels, {"cu[0-9][0-9]", "cuda_nvrtc"});
    roots.insert(roots.end(), found.begin(), found.end());
  }
  return roots;
}

Paths IncludeDirectories(const std::string& root) {
  // CUDA 12 has a wheel for each part.
  if (fs::path(root).filename() == "cuda_nvrtc") {
    return Glob(fs::path(root).parent_path(),
                {"cuda_runtime/include", "cuda_cccl/include", "cuda_nvcc/include"});
  }
  // A confined compiler needs the real folder, and not one of links to it.
  const fs::path header =
      RealPath(FirstOf(Glob(root, {"include/cuda_runtime.h", "targets/*/include/cuda_runtime.h"})));
  if (header.empty()) return {};
  Paths directories = Glob(header.parent_path(), {"cccl"});
  directories.insert(directories.begin(), header.parent_path());
  return directories;
}

Toolkit ToolkitAt(const std::string& root) {
  return {.nvrtc_library =
              FirstOf(Glob(root, {"lib64/libnvrtc.so.*", "lib/libnvrtc.so.*",
                                  "targets/*/lib/libnvrtc.so.*", "lib/*-linux-gnu/libnvrtc.so.*"})),
          .nvcc = FirstOf(Glob(root, {"bin/nvcc"})),
          .include_directories = IncludeDirectories(root)};
}

// The first toolkit with NVRTC, or else the first with NVCC.
Toolkit BestToolkit(const Paths& locations) {
  Toolkit fallback;
  for (const std::string& location : locations) {
    for (const std::string& root : RootsUnder(location)) {
      // Resolved now, so that retargeting /usr/local/cuda does not disturb a running daemon.
      const std::string real_root = RealPath(root);
      if (real_root.empty()) continue;
      Toolkit toolkit = ToolkitAt(real_root);
      if (!toolkit.nvrtc_library.empty()) return toolkit;
      if (fallback.nvcc.empty()) fallback = std::move(toolkit);
    }
  }
  return fallback;
}

}  // namespace

Toolkit FindToolkit(const std::string& location) {
  const Paths locations = location.empty() ? DefaultLocations() : Paths{location};
  Toolkit toolkit = BestToolkit(locations);
  toolkit.host_compiler = FindOnPath("gcc");
  toolkit.searched = absl::StrJoin(locations, ", ");
  return toolkit;
}

}  // namespace kiln::compiler
