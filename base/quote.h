#pragma once

#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace kiln {

// Escapes a caller's text and cuts it short, for an error message.
inline std::string Quote(absl::string_view text,
                         std::string (*escape)(absl::string_view) = absl::CHexEscape) {
  constexpr size_t kShown = 64;
  return absl::StrCat("\"", escape(text.substr(0, kShown)), text.size() > kShown ? "...\"" : "\"");
}

}  // namespace kiln
