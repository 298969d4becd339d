#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln::sources {

struct CheckedOptions {
  // These are in one spelling and order, which both NVRTC and NVCC take.
  std::vector<std::string> flags;
  // These were given as -D.
  std::vector<std::string> defines;
};

// Lets through only options that shape code, with values from a fixed set: others read and write
// files or run programs. It takes NVCC's long and short spellings, with the value joined or apart,
// and drops those that need not be said here, such as -O3.
absl::StatusOr<CheckedOptions> CheckOptions(const std::vector<std::string>& options);

}  // namespace kiln::sources
