#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/support/daemon.h"

namespace kiln::cli {

// One option or argument. A `bool` takes no value, a vector may be repeated, and what the target
// holds beforehand is the default.
struct Flag {
  // As CLI11 spells it: "--shape", "-o,--output", or "FILE" for a positional argument.
  std::string name;
  std::variant<bool*, int32_t*, int64_t*, double*, std::string*, std::vector<int32_t>*,
               std::vector<std::string>*>
      target;
  // Empty for a flag that is not for people.
  std::string help;
  bool required = false;
};

using Flags = std::vector<Flag>;

// What every command is given.
struct Context {
  Daemon& daemon;
  // Standard output is then one JSON document. Notes and progress go to standard error either way.
  bool json;
};

class Command {
 public:
  virtual ~Command() = default;

  // The command's own flags, bound to its members. `--socket` and `--json` are added for it.
  virtual Flags DeclareFlags() = 0;

  // An invalid-argument error exits with 2, as bad usage does; any other error with 1.
  virtual absl::Status Run(const Context& context) = 0;
};

}  // namespace kiln::cli
