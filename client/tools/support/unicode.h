#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace kiln::tools {

// Returns the text of a file that is UTF-8, or what its byte-order mark says: in UTF-8, with "\n"
// for every line end and no invisible marks. A byte of another encoding becomes U+FFFD, so it
// spoils only the word that holds it.
std::string DecodeText(absl::string_view bytes);

// Turns full-width forms and typographic spaces into ASCII's.
std::string FoldWidth(absl::string_view text);

}  // namespace kiln::tools
