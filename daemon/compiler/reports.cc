#include "daemon/compiler/reports.h"

#include <fnmatch.h>
#include <utf8.h>

#include <algorithm>
#include <limits>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "daemon/compiler/scratch.h"

namespace kiln::compiler {
namespace {

constexpr auto kNowhere = absl::string_view::npos;

// Returns what lies between the first `open` and the next `close`, or the end.
absl::string_view Between(absl::string_view text, absl::string_view open, char close) {
  const size_t start = text.find(open);
  if (start == kNowhere) return {};
  text.remove_prefix(start + open.size());
  return text.substr(0, text.find(close));
}

int NumberOr(absl::string_view digits, int otherwise) {
  int number = 0;
  return absl::SimpleAtoi(digits, &number) ? number : otherwise;
}

// Returns the 36 of "..., 36 bytes smem", or 0 if the line has no such `unit`.
int NumberBefore(absl::string_view line, absl::string_view unit) {
  const size_t end = line.find(unit);
  if (end == kNowhere) return 0;
  line = line.substr(0, end);
  return NumberOr(line.substr(line.rfind(' ') + 1), 0);
}

bool IsRoutine(absl::string_view line) {
  // ptxas also gives advice as "info", such as that it had to serialise wgmma.
  if (absl::StartsWith(line, "ptxas info")) return !absl::StrContains(line, ": (C");
  return absl::StrContains(line, " bytes stack frame, ") ||
         absl::StrContains(line, ": using precompiled header file ");
}

// Reads ".param .u64 .ptr .align 1 p" or ".param .align 64 .b8 p[128]".
int DeclaredBytes(absl::string_view declaration) {
  for (absl::string_view word : absl::StrSplit(declaration, absl::ByAnyChar(" \t\n"))) {
    if (word.size() < 3 || word[0] != '.') continue;
    if (const int bits = NumberOr(word.substr(2), 0)) {
      return bits / 8 * NumberOr(Between(declaration, "[", ']'), 1);
    }
  }
  return 0;
}

int CountLines(absl::string_view log, std::initializer_list<const char*> patterns) {
  constexpr size_t kLongestDiagnostic = 4096;
  int count = 0;
  for (const absl::string_view piece : absl::StrSplit(log, '\n')) {
    if (absl::StartsWith(piece, " ") || absl::StartsWith(piece, "\t")) continue;
    const std::string line(piece.substr(0, kLongestDiagnostic));
    count += std::ranges::any_of(
        patterns, [&](const char* pattern) { return fnmatch(pattern, line.c_str(), 0) == 0; });
  }
  return count;
}

}  // namespace

bool HasLine(absl::string_view log, std::initializer_list<const char*> patterns) {
  return CountLines(log, patterns) > 0;
}

bool ReportsLackOfMemory(absl::string_view log) {
  return HasLine(log, {"*[Cc]atastrophic error: out of memory",
                       "*[Cc]atastrophic error: unable to obtain mapped memory*",
                       "nvrtc: error: out of memory*", "cc1plus: out of memory*",
                       "virtual memory exhausted: *", "LLVM ERROR: out of memory*",
                       "terminate called after throwing an instance of 'std::bad_alloc'",
                       "ptxas*: Memory allocation failure",
                       "*: error while loading shared libraries: *: failed to map segment*"});
}

bool ReportsBreakdown(absl::string_view log) {
  return HasLine(log, {"nvcc error *: '*' died due to signal *",
                       "*gcc*: * error: * signal terminated program *",
                       "*[cl] error: *writing*: No space left on device*",
                       "*[cl] error: *closing*: No space left on device*"});
}

absl::string_view MoreTellingLog(absl::string_view first, absl::string_view second) {
  const auto noise = [](absl::string_view log) {
    // Errors of the preprocessor end a compile as a missing header does.
    if (HasLine(log, {"*: catastrophic error*", "*: fatal error: *", "*: error: #error *"})) {
      return std::numeric_limits<int>::max();
    }
    return CountLines(log, {"*: error*"});
  };
  return noise(second) < noise(first) ? second : first;
}

std::vector<KernelInfo> ParsePtxasReport(absl::string_view log) {
  std::map<absl::string_view, KernelInfo> kernels;
  absl::string_view entry;      // "Used ..." is about the last entry function,
  absl::string_view described;  // and spills are about the last function of any kind.
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    if (!IsRoutine(line)) continue;
    if (absl::StrContains(line, ": Compiling entry function '")) {
      entry = Between(line, "'", '\'');
      kernels[entry].name = std::string(entry);
    } else if (absl::StrContains(line, ": Function properties for ")) {
      described = Between(line, " properties for ", '\n');
    } else if (absl::StrContains(line, " bytes spill stores") && kernels.contains(described)) {
      kernels[described].spill_bytes = NumberBefore(line, " bytes spill stores");
    } else if (absl::StrContains(line, ": Used ") && kernels.contains(entry)) {
      kernels[entry].registers = NumberBefore(line, " registers");
      kernels[entry].static_shared_bytes = NumberBefore(line, " bytes smem");
    }
  }
  std::vector<KernelInfo> sorted;
  sorted.reserve(kernels.size());
  for (auto& [name, kernel] : kernels) sorted.push_back(std::move(kernel));
  return sorted;
}

absl::StatusOr<std::vector<int>> ParameterBytes(absl::string_view ptx, absl::string_view kernel) {
  const std::string head = absl::StrCat(".entry ", kernel, "(");
  if (!absl::StrContains(ptx, head)) {
    return absl::InternalError(absl::StrCat("the PTX does not declare ", kernel));
  }
  std::vector<int> sizes;
  for (const absl::string_view declaration :
       absl::StrSplit(Between(ptx, head, ')'), ',', absl::SkipWhitespace())) {
    sizes.push_back(DeclaredBytes(declaration));
  }
  return sizes;
}

std::string ReadableLog(absl::string_view log) {
  std::string text;
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    if (!IsRoutine(line)) absl::StrAppend(&text, line, "\n");
  }
  absl::StrReplaceAll({{kHeadersFolder, ""}}, &text);
  absl::StripAsciiWhitespace(&text);
  if (text.size() > kMaxLogBytes) {
    const std::string note =
        absl::StrCat("\n[the log is cut here; it had ", text.size(), " bytes]");
    text = text.substr(0, kMaxLogBytes - note.size()) + note;
  }
  // Compilers quote source lines in whatever encoding they came in, and protobuf carries only
  // UTF-8.
  return utf8::replace_invalid(text, '?');
}

std::string ErrorLog(absl::string_view log) {
  constexpr size_t kShortLogBytes = 4096;
  if (log.size() <= kShortLogBytes) return ReadableLog(log);
  std::string errors;
  for (const absl::string_view diagnostic : absl::StrSplit(log, "\n\n")) {
    if (!absl::StrContains(diagnostic, "): warning") || absl::StrContains(diagnostic, "error")) {
      absl::StrAppend(&errors, diagnostic, "\n\n");
    }
  }
  return ReadableLog(errors);
}

}  // namespace kiln::compiler
