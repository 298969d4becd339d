#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/directives.h"

namespace kiln::nvcc {

// This is every way in which a file may lead to a header, whatever its conditions come to. Too much
// here is harmless, so a directive in a comment counts too.
struct HeaderUses {
  // Fails if the text makes its result depend on the time or on a file that no depfile lists.
  static absl::StatusOr<HeaderUses> In(absl::string_view text);

  std::vector<HeaderName> included;
  std::vector<HeaderName> probed;
  // Among these may be a macro that names a header. They are the words of each #include that has no
  // name of its own, and of each condition that uses __has_include.
  std::vector<std::string> included_words;
  std::vector<std::string> probed_words;
  std::multimap<std::string, HeaderName> header_macros;
};

}  // namespace kiln::nvcc
