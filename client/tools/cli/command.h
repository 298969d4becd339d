#pragma once

#include <CLI/App.hpp>
#include <iostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/tools/support/daemon.h"
#include "client/tools/support/json.h"

namespace kiln::tools::cli {

// Every command is given this.
struct Context {
  // Prints the result in the form that the user asked for.
  void Report(const Json& document, const std::string& text) const {
    if (json) return PrintJson(document);
    std::cout << text;
  }

  Daemon& daemon;
  // Standard output is then one JSON document. Notes and progress go to standard error either way.
  bool json;
  bool socket_was_named;
  // For a command that takes one, these are the words after "--".
  std::vector<std::string> command_line;
};

class Command {
 public:
  virtual ~Command() = default;

  // Binds the command's own options to its members. `--socket`, `--timeout` and `--json` are added
  // for it.
  virtual void AddOptions(CLI::App& /*app*/) {}

  virtual bool TakesCommandLine() const { return false; }

  // An invalid-argument error exits with 2, as bad usage does; any other error with 1.
  virtual absl::Status Run(const Context& context) = 0;
};

}  // namespace kiln::tools::cli
