#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace kiln {

// This is a preprocessor directive, with its lines joined and its comments removed.
struct Directive {
  std::string name;      // It may be "include".
  std::string argument;  // It may be "<cuda.h>".
  size_t begin = 0;      // This is the offset of its '#'.
  size_t end = 0;        // This is the offset of the line break that ends it, or the source's size.
  bool follows_code = false;  // Something other than directives and comments comes before it.

  // Returns true for #if, #ifdef, #elif and their like.
  bool IsCondition() const { return name.starts_with("if") || name.starts_with("elif"); }
};

// Returns the directives of a C++ source, in order. It evaluates no condition and expands no macro.
std::vector<Directive> ScanDirectives(absl::string_view source);

// This is a header as a directive spells it.
struct HeaderName {
  std::string name;
  bool quoted = false;
  size_t begin = 0;  // This is the offset of its opening quote or bracket.

  size_t end() const { return begin + name.size() + 2; }
};

// Returns the "name" or <name> at `offset` in `text`, if there is one.
std::optional<HeaderName> HeaderNameAt(absl::string_view text, size_t offset = 0);

// Returns the headers that a directive asks about with __has_include, or that a condition hands to
// any macro, which can only be for that. Offsets are in its argument.
std::vector<HeaderName> ProbedHeaders(const Directive& directive);

// Returns the identifiers and numbers in `text`.
std::vector<std::string> WordsOf(absl::string_view text);

// Returns `source` with a space for each comment, string and character literal.
std::string WithoutCommentsAndLiterals(absl::string_view source);

// Drops a byte order mark and ends every line with '\n', as compilers do when they read a file.
std::string NormalizeSource(absl::string_view source);

}  // namespace kiln
