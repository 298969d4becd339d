#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "client/autostart/autostart.h"

namespace kiln::autostart {
namespace {

constexpr char kNodeSocket[] = "/run/kiln/kiln.sock";

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Home folders on clusters are shared between nodes, but a socket and a store must not be.
bool IsOnNetwork(const std::filesystem::path& folder) {
  constexpr uint32_t kLustre = 0x0BD00BD0;
  constexpr uint32_t kGpfs = 0x47504653;
  constexpr uint32_t kBeegfs = 0x19830326;
  constexpr uint32_t kWeka = 0x18031977;
  constexpr uint32_t kShared[] = {NFS_SUPER_MAGIC,  CIFS_SUPER_MAGIC,
                                  SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC,
                                  AFS_SUPER_MAGIC,  FUSE_SUPER_MAGIC,
                                  kLustre,          kGpfs,
                                  kBeegfs,          kWeka};
  struct statfs filesystem = {};
  return statfs(folder.c_str(), &filesystem) == 0 &&
         std::ranges::count(kShared, static_cast<uint32_t>(filesystem.f_type)) > 0;
}

// Whoever controls the folder chooses the code that we run, so it must be ours and closed.
bool ClaimFolder(const std::filesystem::path& folder) {
  mkdir(folder.parent_path().c_str(), S_IRWXU);
  if (IsOnNetwork(folder.parent_path())) return false;
  mkdir(folder.c_str(), S_IRWXU);
  struct stat link = {};
  struct stat target = {};
  if (lstat(folder.c_str(), &link) != 0 || stat(folder.c_str(), &target) != 0) return false;
  if (link.st_uid != geteuid() || target.st_uid != geteuid()) return false;
  return S_ISDIR(target.st_mode) && chmod(folder.c_str(), S_IRWXU) == 0;
}

}  // namespace

Endpoint ChooseEndpoint(const std::string& named) {
  if (!named.empty()) return {named};
  if (const std::string socket = Variable("KILN_SOCKET"); !socket.empty()) return {socket};
  const std::string forbidden = Variable("KILN_NO_AUTOSTART");
  if (!forbidden.empty() && forbidden != "0") return {kNodeSocket};
  // A service that we may not use is still there, and the user should hear so.
  if (access(kNodeSocket, F_OK) == 0 || errno == EACCES) return {kNodeSocket};

  using std::filesystem::path;
  const path cache = Variable("XDG_CACHE_HOME");
  const std::string ours = "kiln-" + std::to_string(geteuid());
  for (const path& folder :
       {(cache.is_absolute() ? cache : path(Variable("HOME")) / ".cache") / "kiln",
        path(Variable("TMPDIR")) / ours, path("/tmp") / ours}) {
    const std::string socket = folder / "kiln.sock";
    if (folder.is_absolute() && socket.size() < sizeof(sockaddr_un::sun_path) &&
        ClaimFolder(folder)) {
      return {socket, true};
    }
  }
  return {kNodeSocket};
}

std::string KilndBesideThisProgram() {
  std::error_code error;
  const std::string kilnd =
      std::filesystem::read_symlink("/proc/self/exe", error).replace_filename("kilnd");
  return !error && access(kilnd.c_str(), X_OK) == 0 ? kilnd : "kilnd";
}

}  // namespace kiln::autostart
