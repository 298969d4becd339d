#include "daemon/frontends/sources/prefix.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/directives.h"

namespace kiln::sources {
namespace {

bool CanPrecompile(const Directive& directive) {
  const std::string& name = directive.name;
  const bool known = name == "include" || name == "define" || name == "undef" || name == "pragma" ||
                     name == "error" || name == "else" || name == "endif" ||
                     directive.IsCondition();
  // A literal that spans lines cannot be put on one, and NVRTC ends a header at its first mark.
  return known && !directive.follows_code && !absl::StrContains(directive.argument, '\n') &&
         !absl::StrContains(directive.argument, "hdrstop");
}

// Returns how many of the directives belong to the prefix. It cannot end inside a conditional.
size_t PrefixLength(const std::vector<Directive>& directives) {
  size_t length = 0;
  int depth = 0;
  bool has_new_include = false;
  for (size_t i = 0; i < directives.size() && CanPrecompile(directives[i]); ++i) {
    const std::string& name = directives[i].name;
    if (absl::StartsWith(name, "if")) ++depth;
    if (name == "endif") --depth;
    if (name == "include") has_new_include = true;
    if (depth == 0 && has_new_include) {
      length = i + 1;
      has_new_include = false;
    }
  }
  return length;
}

}  // namespace

SplitSource SplitAtIncludes(absl::string_view source) {
  std::vector<Directive> directives = ScanDirectives(source);
  directives.resize(PrefixLength(directives));
  SplitSource split;
  size_t done = 0;
  const auto keep_line_breaks_until = [&](size_t offset) {
    split.prefix.append(std::count(source.begin() + done, source.begin() + offset, '\n'), '\n');
    done = offset;
  };
  for (const Directive& directive : directives) {
    keep_line_breaks_until(directive.begin);
    absl::StrAppend(&split.prefix, "#", directive.name, directive.argument.empty() ? "" : " ",
                    directive.argument);
    keep_line_breaks_until(std::min(directive.end + 1, source.size()));
  }
  split.body = std::string(source.substr(done));
  return split;
}

}  // namespace kiln::sources
