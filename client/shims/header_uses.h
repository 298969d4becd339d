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
  // It is true if a macro names what some #include reads.
  bool includes_by_macro = false;
  // These are the words of conditions that use __has_include, among which may be such a macro.
  std::vector<std::string> probed_words;
  std::multimap<std::string, HeaderName> header_macros;
};

}  // namespace kiln::nvcc
