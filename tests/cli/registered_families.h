#pragma once

#include "client/tools/support/families.h"
#include "kernels/core/registry.h"

namespace kiln::testing {

// Returns what kilnd would list, for a program that reads shapes without one.
inline tools::Families RegisteredFamilies() {
  tools::Families families;
  for (const kernels::Family& family : kernels::Registered().families) {
    families.push_back(family.description);
  }
  return families;
}

}  // namespace kiln::testing
