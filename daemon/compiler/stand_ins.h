#pragma once

#include <string>

#include "daemon/compiler/compiler.h"

namespace kiln::compiler {

// The stand-in that precedes every user's source, with what NVCC declares unasked.
inline constexpr char kPrelude[] = "kiln_prelude.cuh";

// NVRTC has no standard library. These headers, searched last, let code written for NVCC include
// <cstdint>, <type_traits> and their like, mostly by forwarding to the toolkit's <cuda/std/...>.
const Headers& StandIns();
const std::string& StandInsDigest();

}  // namespace kiln::compiler
