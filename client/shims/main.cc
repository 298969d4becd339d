// kiln-nvcc NVCC [ARGUMENT...] does what that nvcc would, from Kiln's cache where it can.

#include <cstdlib>
#include <exception>
#include <iostream>

#include "base/child.h"
#include "client/autostart/environment.h"
#include "client/shims/stand_in.h"

int main(int argc, char** argv) {
  const kiln::nvcc::Words command(argv + 1, argv + argc);
  if (command.empty() || command.front().starts_with('-')) {
    std::cerr << "usage: kiln-nvcc NVCC [ARGUMENT...]\n"
                 "Runs that nvcc through Kiln's cache. `kiln exec` does so for every nvcc.\n";
    return 2;
  }
  try {
    if (!kiln::autostart::IsSwitchedOn("KILN_DISABLE")) {
      // If that nvcc leads to a stand-in too, the inner one must not wait for this one's lease.
      setenv("KILN_DISABLE", "1", /*replace=*/1);
      const std::optional<int> status =
          kiln::nvcc::StandIn(command.front(), {command.begin() + 1, command.end()});
      if (status) kiln::ExitLike(*status);
    }
  } catch (const std::exception& error) {
    std::cerr << "kiln-nvcc: " << error.what() << "; running the real nvcc\n";
  }
  kiln::ReplaceProcess(command);
}
