#pragma once

#include <chrono>
#include <string>

// Which daemon the CLI and the Python package talk to, and how they start one of the user's own.
// Uses only the standard library, because it is linked into other people's processes.
namespace kiln::autostart {

struct Endpoint {
  std::string socket;
  // The user's own daemon, which StartPrivateDaemon may start. It exits when idle, so a long-lived
  // caller starts it again whenever it finds it gone.
  bool is_private = false;
};

// The first of: `named`, $KILN_SOCKET, the node's socket if it exists or $KILN_NO_AUTOSTART is set,
// and the private daemon's. Creates the private daemon's folder, but starts nothing. If no folder
// is safe to use, the answer is the node's socket.
Endpoint ChooseEndpoint(const std::string& named);

// Returns once a daemon listens at the private `socket`: an empty string, or else why none does.
// Any number of threads and processes may call it at once. `kilnd` is a path, or a name on PATH.
[[nodiscard]] std::string StartPrivateDaemon(const std::string& socket, const std::string& kilnd,
                                             std::chrono::milliseconds timeout);

// The kilnd in the running program's folder if there is one, else "kilnd".
std::string KilndBesideThisProgram();

}  // namespace kiln::autostart
