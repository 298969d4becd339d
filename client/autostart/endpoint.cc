#include <unistd.h>

#include <filesystem>
#include <string>

#include "client/autostart/autostart.h"
#include "client/autostart/environment.h"
#include "client/autostart/folder.h"
#include "proto/restart.h"

namespace kiln::autostart {
namespace {

constexpr char kNodeSocket[] = "/run/kiln/kiln.sock";

// The daemon serves other processes too, so it gets only what leads it to a toolkit.
std::vector<std::string> DaemonEnvironment() {
  // NVCC needs gcc, even if this starter has no use for either.
  std::vector<std::string> environment = {"PATH=" + Variable("PATH") + ":/usr/bin:/bin"};
  for (const char* name :
       {"HOME", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const std::string value = Variable(name); !value.empty()) {
      environment.push_back(name + ("=" + value));
    }
  }
  return environment;
}

Endpoint PrivateEndpoint(const std::filesystem::path& folder, const std::string& kilnd,
                         const std::string& detour) {
  Endpoint endpoint = {.is_private = true,
                       .kilnd = Locate(kilnd),
                       .environment = DaemonEnvironment(),
                       .detour = detour};
  // Containers that share a home see different files at the same paths.
  std::error_code no_proc;
  std::string world = std::filesystem::read_symlink("/proc/self/ns/mnt", no_proc);
  world += BuildStamp(endpoint.kilnd);
  for (const std::string& variable : endpoint.environment) world += '\0' + variable;
  endpoint.socket = folder / ShortName(world, kLinkExtension);
  return endpoint;
}

}  // namespace

Endpoint ChooseEndpoint(const std::string& named, const std::string& kilnd) {
  if (!named.empty()) return {named};
  if (const std::string socket = Variable("KILN_SOCKET"); !socket.empty()) return {socket};
  if (IsSwitchedOn("KILN_NO_AUTOSTART")) return {kNodeSocket};
  // A service that we may not use is still there, and the user should hear so.
  if (access(kNodeSocket, F_OK) == 0 || errno == EACCES || IsRestarting(kNodeSocket)) {
    return {kNodeSocket};
  }

  const UserFolder folder = FindUserFolder();
  if (folder.path.empty()) return {kNodeSocket};
  return PrivateEndpoint(folder.path, kilnd, folder.detour);
}

std::vector<std::string> PrivateSockets(const Endpoint& endpoint) {
  std::vector<std::string> sockets;
  std::error_code absent;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(
           std::filesystem::path(endpoint.socket).parent_path(), absent)) {
    if (file.extension() == kSocketExtension) sockets.push_back(file);
  }
  return sockets;
}

std::string KilndBesideThisProgram() { return BesideThisProgram("kilnd"); }

}  // namespace kiln::autostart
