#include "daemon/compiler/preprocessor.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace kiln::compiler {

// A rule looks like "kernel.o: kernel.cu a\ b.h", over several lines.
std::vector<std::string> Prerequisites(absl::string_view rule) {
  const std::string list =
      absl::StrReplaceAll(rule.substr(rule.find(':') + 1),
                          {{"\\\n", "\n"}, {" ", "\n"}, {"\\ ", " "}, {"\\#", "#"}, {"$$", "$"}});
  return absl::StrSplit(list, '\n', absl::SkipEmpty());
}

std::vector<std::string> SystemIncludeDirectories(absl::string_view verbose_output) {
  std::set<std::filesystem::path> sorted;
  bool in_list = false;
  for (absl::string_view line : absl::StrSplit(verbose_output, '\n')) {
    if (in_list && absl::ConsumePrefix(&line, " ")) {
      std::error_code gone;
      sorted.insert(std::filesystem::weakly_canonical(std::string(line), gone));
    } else {
      in_list = absl::StartsWith(line, "#include <...>");
    }
  }
  std::vector<std::string> outermost;
  for (const std::filesystem::path& directory : sorted) {
    if (outermost.empty() || !IsWithin(directory, outermost.back())) outermost.push_back(directory);
  }
  return outermost;
}

bool IsWithin(const std::filesystem::path& file, const std::filesystem::path& directory) {
  return std::ranges::mismatch(directory, file).in1 == directory.end();
}

}  // namespace kiln::compiler
