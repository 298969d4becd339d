#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "client/shims/arguments.h"

namespace kiln::nvcc {

// Returns the prerequisites of the first rule, as nvcc or GCC wrote it.
Words ReadDepfile(absl::string_view text);

// Returns the depfile that nvcc would write. The first of `paths` is the source.
std::string FormatDepfile(const Arguments& arguments, const Words& paths);

}  // namespace kiln::nvcc
