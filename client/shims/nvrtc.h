#pragma once

#include <optional>

#include "client/shims/arguments.h"

namespace kiln::nvcc {

inline constexpr const char* kNvrtcVariable = "KILN_DEEP_GEMM_NVRTC";

// If that variable is on and the command is DeepGEMM's, has the daemon compile it with NVRTC, as a
// user's source, and returns a wait status. Nothing means that it is left to nvcc.
std::optional<int> TryNvrtc(const Arguments& arguments);

}  // namespace kiln::nvcc
