#pragma once

#include <string>

#include "daemon/compiler/compiler.h"

// These bring NVRTC's dialect close to NVCC's.
namespace kiln::compiler {

// NVRTC has no standard library. These headers, searched last, let code written for NVCC include
// <cstdint>, <type_traits> and their like, mostly by forwarding to the toolkit's <cuda/std/...>.
const Headers& CompatHeaders();

// These are searched first, under Preamble::kAsNvcc. They wrap headers of the same names.
const Headers& Overrides();

// Returns what NVCC declares unasked, for a `job` whose preamble is kAsNvcc or kNative.
std::string PreambleText(const Job& job);

// Returns a digest of all the text that the functions above can give.
const std::string& CompatHeadersDigest();

}  // namespace kiln::compiler
