#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace kiln::sources {

struct SplitSource {
  std::string prefix;
  std::string body;
};

// Splits off what is worth precompiling: the directives that open `source`, up to the last #include
// among them. The prefix is written one directive a line and without comments, so that sources
// share it more often. Together the parts mean what `source` means, line for line.
SplitSource SplitAtIncludes(absl::string_view source);

}  // namespace kiln::sources
