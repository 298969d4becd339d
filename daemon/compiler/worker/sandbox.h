#pragma once

#include <cstdint>

#include "absl/status/status.h"

namespace kiln::compiler {

namespace wire {
class Sandbox;
}

// Returns true if the kernel offers Landlock.
bool CanConfine();

// Denies this process and its children every file but those of `sandbox`, for good. Newer kernels
// also deny them TCP, abstract sockets and signals to outsiders. Paths that do not exist are
// skipped.
absl::Status Confine(const wire::Sandbox& sandbox);

// Caps the address space and the size of any file written, and forbids core dumps.
void LimitResources(int64_t memory_bytes);

}  // namespace kiln::compiler
