#pragma once

#include <chrono>
#include <string>
#include <vector>

// This decides which daemon the CLI and the Python package talk to, and how they start one of the
// user's own. It uses only the standard library, because it is linked into other people's
// processes.
//
// A user has one private daemon for each build of Kiln and toolkit in use. Only kilnd knows which
// toolkit a client's environment leads to, and asking it takes time. So a client connects through a
// link that is named after that environment, and kilnd is asked only when the link leads nowhere.
namespace kiln::autostart {

struct Endpoint {
  std::string socket;
  // StartPrivateDaemon may start the user's own daemon. It exits when idle, so a long-lived
  // caller starts it again whenever it finds it gone. The members below are only for such a one.
  bool is_private = false;
  std::string kilnd;
  std::vector<std::string> environment;
  // This says why its folder is not the usual one, if it is not.
  std::string detour;
};

// Chooses the first of `named`, $KILN_SOCKET, the node's socket if it has a service or
// $KILN_NO_AUTOSTART is set, and the private daemon's. Creates the private daemon's folder, but
// starts nothing. If no folder is safe to use, the answer is the node's socket. `kilnd` is a path,
// or a name on PATH.
Endpoint ChooseEndpoint(const std::string& named, const std::string& kilnd);

// Returns once a daemon listens at the private `endpoint`: an empty string, or else why none does.
// Any number of threads and processes may call it at once. If it starts one whose store is not in
// the usual place, it says so on standard error.
[[nodiscard]] std::string StartPrivateDaemon(const Endpoint& endpoint,
                                             std::chrono::milliseconds timeout);

// Returns the sockets of every private daemon that shares a folder with `endpoint`, dead ones
// included.
std::vector<std::string> PrivateSockets(const Endpoint& endpoint);

// Returns the kilnd in the running program's folder if there is one, else "kilnd".
std::string KilndBesideThisProgram();

}  // namespace kiln::autostart
