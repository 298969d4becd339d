#include "client/autostart/folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>

#include "base/network_file_systems.h"
#include "base/unix_socket.h"
#include "client/autostart/environment.h"

namespace kiln::autostart {

// Whoever controls the folder chooses the code that we run, so it must be ours and closed.
std::string ClaimFolder(const std::filesystem::path& folder) {
  const std::string name = folder;
  if (!folder.is_absolute()) return "there is no home folder";
  if ((folder / ShortName("", kSocketExtension)).native().size() > kMaxSocketPathBytes) {
    return name + " is too long a path for a socket";
  }
  mkdir(folder.parent_path().c_str(), S_IRWXU);
  // Home folders on clusters are shared between nodes, but a socket and a store must not be.
  if (const char* system = NetworkFileSystemOf(folder.parent_path().c_str())) {
    return name + " is on " + system;
  }
  const auto unusable = [&] { return name + " cannot be used (" + std::strerror(errno) + ")"; };
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) return unusable();
  struct stat link = {};
  struct stat target = {};
  if (lstat(folder.c_str(), &link) != 0 || stat(folder.c_str(), &target) != 0) return unusable();
  if (link.st_uid != geteuid() || target.st_uid != geteuid()) return name + " is another user's";
  if (!S_ISDIR(target.st_mode)) return name + " is not a folder";
  return chmod(folder.c_str(), S_IRWXU) == 0 ? "" : unusable();
}

std::filesystem::path OwnFolderIn(const std::filesystem::path& parent) {
  return parent / ("kiln-" + std::to_string(geteuid()));
}

UserFolder FindUserFolder() {
  using std::filesystem::path;
  const path cache = Variable("XDG_CACHE_HOME");
  const path usual = (cache.is_absolute() ? cache : path(Variable("HOME")) / ".cache") / "kiln";
  const std::string detour = ClaimFolder(usual);
  if (detour.empty()) return {usual};
  for (const path& folder : {OwnFolderIn(Variable("TMPDIR")), OwnFolderIn("/tmp")}) {
    if (ClaimFolder(folder).empty()) return {folder, detour};
  }
  return {"", detour};
}

std::string ShortName(const std::string& text, const char* extension) {
  std::array<char, 16> name{};
  std::snprintf(name.data(), name.size(), "%08x%s",
                static_cast<uint32_t>(std::hash<std::string>()(text)), extension);
  return name.data();
}

std::string BuildStamp(const std::string& program) {
  struct stat file = {};
  stat(program.c_str(), &file);
  return program + " " + std::to_string(file.st_ino) + " " + std::to_string(file.st_size) + " " +
         std::to_string(file.st_mtim.tv_sec) + "." + std::to_string(file.st_mtim.tv_nsec);
}

}  // namespace kiln::autostart
