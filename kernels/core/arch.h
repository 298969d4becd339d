#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln::kernels {

struct Arch {
  absl::string_view name;  // This is how the compilers spell it.
  int capability;          // This is 90 for sm_90a.
  int max_shared_bytes;    // One block may use this much.
  absl::string_view usual_card;
  int usual_sm_count;
};

std::span<const Arch> Archs();

// Accepts "sm_90a", "sm90", "90", "9.0" and the like.
absl::StatusOr<const Arch*> ParseArch(absl::string_view spelling);

}  // namespace kiln::kernels
