#pragma once

#include <array>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "client/commands/session.h"
#include "client/shims/arguments.h"
#include "client/shims/folders.h"
#include "kiln/v1/nvcc.pb.h"

namespace kiln::nvcc {

// nvcc hands these to its tools, so they are in the key.
inline constexpr std::array kKeyedVariables = {"CUDAFE_FLAGS", "NVVM_FLAGS", "PTXAS_FLAGS",
                                               "OCG_FLAGS", "NV_NVVM_VERSION"};

// This is all that is known of a command before it runs. Which headers it reads is not, so those
// are checked against each stored result instead: see inputs.h.
struct Compilation {
  // Fails, saying why, if the command cannot be cached.
  static absl::StatusOr<Compilation> Prepare(const std::string& nvcc, Arguments arguments);

  // Returns its key, whose parts read "name: value", and what it will take of the node.
  commands::Command ToCommand() const;
  std::string SourceName() const;
  // Returns its targets, for people.
  std::string Arch() const;

  std::string nvcc;
  Arguments arguments;
  v1::NvccToolchain toolchain;
  Folders folders;
  // In these, a mark stands for the folder of each absolute include.
  std::string source;
  Words pre_includes;
  // These are the digests of the headers that the source includes from beside itself, by name.
  std::map<std::string, std::string> own_headers;
  // These are those of kKeyedVariables that are set, each as NAME=VALUE.
  Words variables;
};

}  // namespace kiln::nvcc
