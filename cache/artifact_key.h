#pragma once

#include <span>
#include <string>

namespace kiln::cache {

// One thing that shapes a kernel's code. Never a path or a time.
struct KeyInput {
  std::string name;
  std::string value;
};

// The first half of an artifact's key: a hexadecimal SHA-256 of the key format and `inputs`.
std::string SourceKey(std::span<const KeyInput> inputs);

// Which stored cubins would do for a request.
struct Query {
  std::string source_key;
  std::string compiler_build;  // Of this node's compiler; empty if it has none.
  int driver_version = 0;
};

}  // namespace kiln::cache
