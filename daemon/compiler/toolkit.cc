#include "daemon/compiler/toolkit.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <initializer_list>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "proto/shadow_toolkit.h"

namespace kiln::compiler {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Returns what each pattern matches under `root`, in the patterns' order and then newest version
// first.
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

// Returns the folder above the bin/ that holds `program`.
std::string PrefixOf(const fs::path& program) { return program.parent_path().parent_path(); }

Paths DefaultLocations() {
  const std::string home = Variable("HOME");
  // This is <site-packages>/kiln, if this program came in a wheel.
  const std::string own_prefix = PrefixOf(RealPath("/proc/self/exe"));
  Paths locations = {Variable("CUDA_HOME"), Variable("CUDA_PATH"),
                     PrefixOf(RealPath(FindOnPath("nvcc"))), "/usr/local/cuda",
                     // The rest are where pip puts NVIDIA's wheels.
                     own_prefix, fs::path(own_prefix).replace_filename("nvidia"),
                     Variable("VIRTUAL_ENV"), Variable("CONDA_PREFIX"),
                     PrefixOf(FindOnPath("python3")), home.empty() ? "" : home + "/.local",
                     "/usr/local"};
  std::erase(locations, "");
  std::ranges::transform(locations, locations.begin(), Unshadowed);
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
  // CUDA 12 has a wheel for each part. What those lack may be among the wheels of CUDA 13 that Kiln
  // depends on, whose CCCL supports both versions.
  if (fs::path(root).filename() == "cuda_nvrtc") {
    const std::string wheels = fs::path(root).parent_path();
    Paths directories =
        Glob(wheels, {"cuda_runtime/include", "cuda_cccl/include", "cuda_nvcc/include"});
    const bool has_cccl = !Glob(wheels, {"cuda_cccl/include/cub"}).empty();
    for (const std::string& newer : Glob(wheels, {"cu13/include"})) {
      if (!has_cccl) directories.push_back(FirstOf(Glob(newer, {"cccl"})));
      directories.push_back(newer);
    }
    std::erase(directories, "");
    return directories;
  }
  // A confined compiler needs the real folder, and not one of links to it.
  const fs::path header =
      RealPath(FirstOf(Glob(root, {"include/cuda_runtime.h", "targets/*/include/cuda_runtime.h"})));
  if (header.empty()) return {};
  Paths directories = Glob(header.parent_path(), {"cccl"});
  directories.insert(directories.begin(), header.parent_path());
  return directories;
}

}  // namespace

Paths ToolkitLocations(const std::string& location) {
  return location.empty() ? DefaultLocations() : Paths{location};
}

Toolkit ToolkitAt(const std::string& root) {
  return {.root = root,
          .nvrtc_library =
              FirstOf(Glob(root, {"lib64/libnvrtc.so.*", "lib/libnvrtc.so.*",
                                  "targets/*/lib/libnvrtc.so.*", "lib/*-linux-gnu/libnvrtc.so.*"})),
          .nvcc = FirstOf(Glob(root, {"bin/nvcc"})),
          .include_directories = IncludeDirectories(root),
          .host_compiler = FindOnPath("gcc")};
}

std::vector<Toolkit> FindToolkits(const std::string& location) {
  std::vector<Toolkit> toolkits;
  for (const std::string& place : ToolkitLocations(location)) {
    for (const std::string& root : RootsUnder(place)) {
      // It is resolved now, so that retargeting /usr/local/cuda does not disturb a running daemon.
      const std::string real_root = RealPath(root);
      if (real_root.empty() || std::ranges::count(toolkits, real_root, &Toolkit::root) > 0)
        continue;
      Toolkit toolkit = ToolkitAt(real_root);
      if (!toolkit.nvrtc_library.empty() || !toolkit.nvcc.empty()) {
        toolkits.push_back(std::move(toolkit));
      }
    }
  }
  return toolkits;
}

Toolkit FindToolkit(const std::string& location) {
  for (Toolkit& toolkit : FindToolkits(location)) {
    if (!toolkit.nvrtc_library.empty()) return std::move(toolkit);
  }
  return {};
}

std::string MissingHeaders(const Toolkit& toolkit) {
  Paths headers;
  Paths wheels;
  for (const auto& [header, wheel] : {std::pair("cuda_fp16.h", "nvidia-cuda-runtime"),
                                      {"cub/cub.cuh", "nvidia-cuda-cccl"},
                                      {"crt/mma.h", "nvidia-cuda-crt"}}) {
    const auto has_it = [name = header](const std::string& directory) {
      return !RealPath(fs::path(directory) / name).empty();
    };
    if (std::ranges::any_of(toolkit.include_directories, has_it)) continue;
    headers.emplace_back(header);
    wheels.emplace_back(wheel);
  }
  if (headers.empty()) return "";
  return absl::StrCat("the toolkit in ", toolkit.root, " lacks headers that users' sources need (",
                      absl::StrJoin(headers, ", "), "): install the whole toolkit, or pip install ",
                      absl::StrJoin(wheels, " "));
}

}  // namespace kiln::compiler
