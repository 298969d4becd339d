#pragma once

#include <CLI/App.hpp>

#include "absl/status/status.h"
#include "client/tools/support/daemon.h"

namespace kiln::tools::cli {

// What every command is given.
struct Context {
  Daemon& daemon;
  // Standard output is then one JSON document. Notes and progress go to standard error either way.
  bool json;
};

class Command {
 public:
  virtual ~Command() = default;

  // Binds the command's own options to its members. `--socket`, `--timeout` and `--json` are added
  // for it.
  virtual void AddOptions(CLI::App& /*app*/) {}

  // An invalid-argument error exits with 2, as bad usage does; any other error with 1.
  virtual absl::Status Run(const Context& context) = 0;
};

}  // namespace kiln::tools::cli
