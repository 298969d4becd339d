#pragma once

#include <span>
#include <string>

namespace kiln::cache {

// This is one thing that shapes a kernel's code. It is never a path or a time.
struct KeyInput {
  std::string name;
  std::string value;
};

// Returns the first half of an artifact's key: a hexadecimal SHA-256 of the key format and
// `inputs`.
std::string SourceKey(std::span<const KeyInput> inputs);

// This says which stored cubins would do for a request.
struct Query {
  std::string source_key;
  std::string compiler_build;  // It is this node's, or empty if the node has no compiler.
  int driver_version = 0;
};

}  // namespace kiln::cache
