#include "client/shims/depfile.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace kiln::nvcc {

Words ReadDepfile(absl::string_view text) {
  const size_t colon = text.find(": ");
  if (colon == text.npos) return {};
  Words paths(1);
  for (text.remove_prefix(colon + 1); !text.empty() && text.front() != '\n';) {
    if (absl::ConsumePrefix(&text, "\\\n") || absl::ConsumePrefix(&text, " ")) {
      if (!paths.back().empty()) paths.emplace_back();
      continue;
    }
    const absl::string_view pair = text.substr(0, 2);
    if (pair == "\\ " || pair == "\\#" || pair == "$$") text.remove_prefix(1);
    paths.back() += text.front();
    text.remove_prefix(1);
  }
  std::erase(paths, "");
  return paths;
}

std::string FormatDepfile(const Arguments& arguments, const Words& paths) {
  Words escaped;
  for (const std::string& path : paths)
    escaped.push_back(absl::StrReplaceAll(path, {{" ", "\\ "}}));
  std::string text =
      absl::StrCat(arguments.depfile_target, " : ", absl::StrJoin(escaped, " \\\n    "), "\n");
  for (size_t i = 1; arguments.phony_targets && i < escaped.size(); ++i) {
    absl::StrAppend(&text, "\n", escaped[i], ":\n");
  }
  return text;
}

}  // namespace kiln::nvcc
