#pragma once

#include <cstdint>
#include <vector>

#include "client/tools/support/families.h"
#include "client/tools/support/request.h"

namespace kiln::tools::calibrate {

// Returns `key` at each of its family's training shapes, or at each held-out one.
absl::StatusOr<std::vector<Request>> BuiltInShapes(const Families& families,
                                                   const v1::RequestKey& key, bool held_out);

// Returns up to `count` values of a range of M, ascending and evenly spaced on a log scale, among
// them one of its ends. Different problems get different values, and one problem always the same.
std::vector<int64_t> SpreadOverRange(const Request& request, int count);

}  // namespace kiln::tools::calibrate
