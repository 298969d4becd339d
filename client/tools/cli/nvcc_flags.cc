#include "client/tools/cli/nvcc_flags.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace kiln::tools::cli {
namespace {

// These flags of the command's own take the next word as their value, which may itself look like a
// flag.
constexpr std::array kOwnWithValue = {
    "-k",         "--kernel", "--kernels-from", "-l",       "--library", "-I",
    "--include",  "-D",       "--define",       "-X",       "--option",  "--arch",
    "--compiler", "-o",       "--output",       "--socket", "--timeout"};
constexpr std::array kOwnSwitches = {"-", "-h", "--help", "--json", "--ptx"};

// The rest are nvcc's, without their dashes.
constexpr std::array kNvccArch = {"arch", "gpu-architecture", "gencode", "generate-code"};
constexpr std::array kNvccFolder = {"isystem", "system-include", "include-path"};
constexpr std::array kNvccWithValue = {"std",
                                       "fmad",
                                       "ftz",
                                       "prec-div",
                                       "prec-sqrt",
                                       "maxrregcount",
                                       "diag-suppress",
                                       "define-macro",
                                       "Xptxas",
                                       "ptxas-options",
                                       "Xcompiler",
                                       "compiler-options",
                                       "rdc",
                                       "relocatable-device-code",
                                       "x"};

bool IsAmong(std::string_view name, std::span<const char* const> names) {
  return std::ranges::count(names, name) > 0;
}

// Reads "sm_90a", "compute_90a" or "arch=compute_80,code=[sm_80,sm_90]". Returns nothing for the
// local GPU.
std::vector<std::string> NvccTargets(absl::string_view value) {
  absl::ConsumePrefix(&value, "arch=");
  std::vector<std::string> real;
  std::vector<std::string> implied;
  for (absl::string_view word : absl::StrSplit(value, absl::ByAnyChar(",=[]\" "))) {
    if (absl::StartsWith(word, "sm_")) real.emplace_back(word);
    if (absl::ConsumePrefix(&word, "compute_")) implied.push_back(absl::StrCat("sm_", word));
  }
  if (!real.empty() || value.empty() || value == "native") return real;
  if (implied.empty()) return {std::string(value)};
  return implied;
}

// Recognises words such as -DN=4 or -kfill.
bool IsOwnWithJoinedValue(const std::string& word) {
  return word != "-lineinfo" && !word.starts_with("-Xptxas") && !word.starts_with("-Xcompiler") &&
         IsAmong(word.substr(0, 2), kOwnWithValue);
}

}  // namespace

std::vector<std::string> RespellNvccFlags(std::vector<std::string> words) {
  auto next = words.begin();
  while (next != words.end() && next->starts_with("-")) {
    next += IsAmong(*next, kOwnWithValue) && next + 1 != words.end() ? 2 : 1;
  }
  if (next == words.end() || *next != "compile") return words;

  std::vector<std::string> respelled(words.begin(), ++next);
  while (next != words.end() && *next != "--") {
    const std::string& word = *next++;
    const std::pair<std::string, std::string> parts = absl::StrSplit(word, absl::MaxSplits('=', 1));
    const std::string name(absl::StripPrefix(absl::StripPrefix(parts.first, "-"), "-"));
    const bool value_follows = parts.first == word && next != words.end();
    const auto take_value = [&] { return value_follows ? *next++ : parts.second; };
    if (IsAmong(parts.first, kOwnWithValue)) {
      respelled.push_back(word);
      if (value_follows) respelled.push_back(*next++);
    } else if (!word.starts_with("-") || IsAmong(parts.first, kOwnSwitches) ||
               IsOwnWithJoinedValue(word)) {
      respelled.push_back(word);
    } else if (IsAmong(name, kNvccArch)) {
      for (const std::string& target : NvccTargets(take_value())) {
        respelled.push_back("--arch=" + target);
      }
    } else if (IsAmong(name, kNvccFolder)) {
      respelled.push_back("--include=" + take_value());
    } else if (name == "ptx") {
      respelled.emplace_back("--ptx");
    } else if (IsAmong(name, kNvccWithValue)) {
      const std::string option = absl::StrCat(parts.first, "=", take_value());
      if (option != "-x=cu") respelled.push_back("--option=" + option);
    } else {
      respelled.push_back("--option=" + word);
    }
  }
  respelled.insert(respelled.end(), next, words.end());
  return respelled;
}

}  // namespace kiln::tools::cli
