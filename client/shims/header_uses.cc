#include "client/shims/header_uses.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace kiln::nvcc {
namespace {

// A compile reads tens of megabytes, and memmem is many times quicker than a string's own search.
bool Holds(absl::string_view text, absl::string_view piece) {
  return memmem(text.data(), text.size(), piece.data(), piece.size()) != nullptr;
}

// Returns the offset of the line break that ends the directive at `begin`.
size_t EndOfDirective(absl::string_view text, size_t begin) {
  size_t end = text.find('\n', begin);
  while (end != text.npos && (text[end - 1] == '\\' || text.substr(end - 2, 2) == "\\\r")) {
    end = text.find('\n', end + 1);
  }
  return std::min(end, text.size());
}

bool MayNameHeader(absl::string_view line) {
  return Holds(line, "include") || Holds(line, "\"") || Holds(line, "<");
}

void AddUses(const Directive& directive, HeaderUses& uses) {
  const absl::string_view argument = directive.argument;
  if (directive.name == "include" || directive.name == "include_next" ||
      directive.name == "import") {
    std::optional<HeaderName> header = HeaderNameAt(argument);
    // This one never looks beside its own file.
    if (header && directive.name == "include_next") header->quoted = false;
    if (header) {
      uses.included.push_back(*header);
    } else {
      for (std::string& word : WordsOf(argument)) uses.included_words.push_back(std::move(word));
    }
    return;
  }
  for (const HeaderName& header : ProbedHeaders(directive)) {
    uses.probed.push_back(header);
    if (Holds(argument, "has_include_next")) uses.probed.push_back({header.name});
  }
  if (Holds(argument, "has_include")) {
    for (std::string& word : WordsOf(argument)) uses.probed_words.push_back(std::move(word));
  }
  if (directive.name == "define") {
    const size_t name_end = argument.find_first_of(" \t");
    if (const auto header = HeaderNameAt(argument, argument.find_first_not_of(" \t", name_end))) {
      uses.header_macros.emplace(argument.substr(0, name_end), *header);
    }
  }
}

}  // namespace

absl::StatusOr<HeaderUses> HeaderUses::In(absl::string_view text) {
  for (const char* word : {"__DATE__", "__TIME__", "__TIMESTAMP__", ".incbin"}) {
    if (Holds(text, word)) return absl::UnimplementedError(absl::StrCat("it uses ", word));
  }
  HeaderUses uses;
  // Lexing only the lines that matter keeps a miss nearly as quick as the compile alone.
  for (size_t at = text.find('#'); at != text.npos; at = text.find('#', at)) {
    const absl::string_view line = text.substr(at, EndOfDirective(text, at + 2) - at);
    const bool opens_directive = at == 0 || !absl::ascii_isalnum(text[at - 1]);
    at += opens_directive ? std::min(line.size(), line.find('\n')) : 1;
    if (!opens_directive || !MayNameHeader(line)) continue;
    for (const Directive& directive : ScanDirectives(NormalizeSource(line))) {
      if (directive.name == "embed") return absl::UnimplementedError("it uses #embed");
      AddUses(directive, uses);
    }
  }
  return uses;
}

}  // namespace kiln::nvcc
