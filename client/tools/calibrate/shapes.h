#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/tools/support/dimensions.h"

namespace kiln::tools::calibrate {

// A shapes file for the normalised `op`. The held-out shapes come from other models than the
// training ones.
std::string BuiltInShapes(const std::string& op, bool held_out);

// Up to `count` values of a range of M, ascending and evenly spaced on a log scale, among them one
// of its ends. Different problems get different values, and one problem always the same.
std::vector<int64_t> SpreadOverRange(const Dimensions& problem, int count);

}  // namespace kiln::tools::calibrate
