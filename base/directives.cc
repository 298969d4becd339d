#include "base/directives.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace kiln {
namespace {

// Steps through a source by comments, literals and single characters.
class Lexer {
 public:
  explicit Lexer(absl::string_view source) : source_(source) {}

  bool done() const { return at_ >= source_.size(); }
  size_t offset() const { return std::min(at_, source_.size()); }

  // A comment reads as a space, and a line continuation as nothing.
  absl::string_view Next(bool expect_header_name = false) {
    const size_t start = at_;
    if (Skip("\\\n")) return "";
    if (Skip("/*")) {
      SkipPast("*/");
      return " ";
    }
    if (Skip("//")) {
      SkipWithinLine('\n');
      return " ";
    }
    if (Skip("R\"")) {
      constexpr size_t kMaxDelimiter = 16;
      const absl::string_view opening = source_.substr(at_, kMaxDelimiter + 1);
      SkipPast(absl::StrCat(")", opening.substr(0, opening.find('(')), "\""));
    } else if (const char first = source_[at_++]; first == '"' || first == '\'') {
      SkipWithinLine(first);
    } else if (first == '<' && expect_header_name) {
      SkipWithinLine('>');
    } else if (absl::ascii_isdigit(first)) {
      while (!done() && (absl::ascii_isalnum(source_[at_]) || source_[at_] == '\'')) ++at_;
    }
    return source_.substr(start, at_ - start);
  }

 private:
  bool Skip(absl::string_view text) {
    const bool found = absl::StartsWith(source_.substr(at_), text);
    if (found) at_ += text.size();
    return found;
  }

  void SkipPast(absl::string_view text) {
    at_ = std::min(source_.find(text, at_), source_.size()) + text.size();
  }

  // Goes past `last`, but never past the end of the line.
  void SkipWithinLine(char last) {
    while (!done() && source_[at_] != '\n') {
      if (Skip("\\\n") || (last != '\n' && (Skip("\\\\") || Skip("\\\"") || Skip("\\'")))) continue;
      if (source_[at_++] == last) return;
    }
  }

  const absl::string_view source_;
  size_t at_ = 0;
};

// Reads what follows a '#', through the end of its line.
void ReadDirective(Lexer& lexer, Directive& directive) {
  std::string& argument = directive.argument;
  bool named = false;
  for (directive.end = lexer.offset(); !lexer.done(); directive.end = lexer.offset()) {
    const absl::string_view piece = lexer.Next(directive.name == "include");
    if (piece == "\n") break;
    if (piece.empty()) continue;
    if (!named && piece.size() == 1 && (absl::ascii_isalpha(piece[0]) || piece[0] == '_')) {
      directive.name += piece[0];
    } else if (!directive.name.empty() || !absl::ascii_isspace(piece[0])) {
      named = true;
      absl::StrAppend(&argument, piece);
    }
  }
  absl::StripAsciiWhitespace(&argument);
}

}  // namespace

std::vector<Directive> ScanDirectives(absl::string_view source) {
  std::vector<Directive> directives;
  bool seen_code = false;
  bool line_is_blank = true;
  for (Lexer lexer(source); !lexer.done();) {
    const size_t offset = lexer.offset();
    const absl::string_view piece = lexer.Next();
    if (piece == "#" && line_is_blank) {
      ReadDirective(lexer,
                    directives.emplace_back(Directive{.begin = offset, .follows_code = seen_code}));
    } else if (piece == "\n") {
      line_is_blank = true;
    } else if (!piece.empty() && !absl::ascii_isspace(piece[0])) {
      seen_code = true;
      line_is_blank = false;
    }
  }
  return directives;
}

std::optional<HeaderName> HeaderNameAt(absl::string_view text, size_t offset) {
  if (offset >= text.size() || (text[offset] != '"' && text[offset] != '<')) return std::nullopt;
  const bool quoted = text[offset] == '"';
  const size_t close = text.find(quoted ? '"' : '>', offset + 1);
  if (close == text.npos || close == offset + 1) return std::nullopt;
  return HeaderName{std::string(text.substr(offset + 1, close - offset - 1)), quoted, offset};
}

std::vector<HeaderName> ProbedHeaders(const Directive& directive) {
  const absl::string_view argument = directive.argument;
  const absl::string_view opening = directive.IsCondition() ? "(" : "__has_include";
  std::vector<HeaderName> probed;
  for (size_t at = argument.find(opening); at != argument.npos; at = argument.find(opening, at)) {
    at = argument.find_first_not_of(" \t(", at + opening.size());
    if (std::optional<HeaderName> header = HeaderNameAt(argument, at)) {
      at = header->end();
      probed.push_back(*std::move(header));
    } else if (at != argument.npos && argument[at] == '<') {
      break;  // Nothing closes this bracket, or any later one.
    }
  }
  return probed;
}

std::vector<std::string> WordsOf(absl::string_view text) {
  std::string words(text);
  std::ranges::replace_if(
      words, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }, ' ');
  return absl::StrSplit(words, ' ', absl::SkipEmpty());
}

std::string WithoutCommentsAndLiterals(absl::string_view source) {
  std::string code;
  for (Lexer lexer(source); !lexer.done();) {
    const absl::string_view piece = lexer.Next();
    const bool literal = absl::StrContains(piece, '"') || absl::StartsWith(piece, "'");
    absl::StrAppend(&code, literal ? " " : piece);
  }
  return code;
}

std::string NormalizeSource(absl::string_view source) {
  return absl::StrReplaceAll(absl::StripPrefix(source, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}});
}

}  // namespace kiln
