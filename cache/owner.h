#pragma once

#include <cstdint>

namespace kiln::cache {

// This is whose a stored kernel or request is: a uid, or one of the two below. It decides whose
// share the thing counts against, and who may see what it says of a source.
using Owner = int64_t;

// The built-in kernels belong to everyone. Both values are part of the store's format.
inline constexpr Owner kBuiltIn = -1;
// What came in a bundle, or was stored before owners were, belongs to the admins.
inline constexpr Owner kUnknownUser = -2;

// This says who is reading.
struct Viewer {
  Owner uid = kUnknownUser;
  bool admin = true;

  bool MaySee(Owner owner) const { return admin || owner == uid || owner == kBuiltIn; }
};

// This says with what right an entry asks for room in the store.
struct Claim {
  Owner owner = kBuiltIn;
  // This is when it was last asked for, by Database::Tick, or 0 for now. It displaces no later use.
  int64_t last_used_us = 0;
};

}  // namespace kiln::cache
