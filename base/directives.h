#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace kiln {

// A preprocessor directive, with its lines joined and its comments removed.
struct Directive {
  std::string name;      // Such as "include".
  std::string argument;  // Such as "<cuda.h>".
  size_t begin = 0;      // The offset of its '#'.
  size_t end = 0;        // The offset of the line break that ends it, or the size of the source.
  bool follows_code = false;  // Something other than directives and comments comes before it.
};

// The directives of a C++ source, in order. Evaluates no condition and expands no macro.
std::vector<Directive> ScanDirectives(absl::string_view source);

// Drops a byte order mark and ends every line with '\n', as compilers do when they read a file.
std::string NormalizeSource(absl::string_view source);

}  // namespace kiln
