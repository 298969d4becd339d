#pragma once

#include <optional>
#include <vector>

#include "daemon/compiler/compiler.h"

namespace kiln::sources {

// This is one way to compile a user's source. Each has cache entries of its own.
struct Attempt {
  compiler::Backend backend;
  compiler::Preamble preamble = compiler::Preamble::kAsNvcc;

  bool operator==(const Attempt&) const = default;
};

// Returns what to try, in order, so that a source means what it does to plain nvcc wherever that
// builds it: NVRTC in NVCC's image, NVCC itself, and last NVRTC as it is. `chosen` keeps to one
// compiler.
std::vector<Attempt> AttemptsFor(const compiler::Job& job, std::optional<compiler::Backend> chosen);

}  // namespace kiln::sources
