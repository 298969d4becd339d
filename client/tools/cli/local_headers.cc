#include "client/tools/cli/local_headers.h"

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/directives.h"
#include "base/status_macros.h"
#include "client/tools/support/files.h"

namespace kiln::tools::cli {
namespace {

// The daemon's own limit is lower, and its refusal says what to do.
constexpr size_t kMaxGatheredBytes = 24 << 20;

// The compilers' own headers include these, and must not get a header of the user's instead.
constexpr std::array kCLibraryHeaders = {
    "assert.h", "ctype.h",  "endian.h", "errno.h", "features.h", "float.h",  "limits.h", "locale.h",
    "math.h",   "stddef.h", "stdint.h", "stdio.h", "stdlib.h",   "string.h", "time.h"};

class HeaderGatherer {
 public:
  using Path = std::filesystem::path;

  // This pairs a file here with its name in the request.
  struct File {
    Path path;
    Path name;
  };

  // No header is given one of the `reserved` names.
  HeaderGatherer(const std::vector<std::string>& include_directories, std::set<Path> reserved)
      : include_directories_(include_directories), taken_(std::move(reserved)) {
    taken_.insert(kCLibraryHeaders.begin(), kCLibraryHeaders.end());
  }

  absl::Status Gather(const Path& path, const std::string& source, v1::CompileRequest& request) {
    for (const std::string& define : request.defines()) {
      NoteMacro(absl::StrReplaceAll(define, {{"=", " "}}));
    }
    request.clear_headers();
    request.set_source(Respell({path}, source));
    for (size_t bytes = source.size(); QueueComputedIncludes(); unread_.pop_front()) {
      KILN_ASSIGN_OR_RETURN(const std::string text,
                            ReadInput(unread_.front().path, kMaxGatheredBytes));
      bytes += text.size();
      if (bytes > kMaxGatheredBytes) {
        return absl::InvalidArgumentError(
            absl::StrCat("the headers pass ", kMaxGatheredBytes >> 20,
                         " MiB; register large trees with kilnd --library"));
      }
      v1::CompileRequest::Header& header = *request.add_headers();
      header.set_name(unread_.front().name);
      header.set_content(Respell(unread_.front(), text));
    }
    return absl::OkStatus();
  }

  // Returns the names under which the daemon will look for headers that are not here.
  const std::set<Path>& not_here() const { return not_here_; }

 private:
  // Queues the headers that `file` includes or asks about. A spelling that would not find its
  // header under the name that the header has in the request, such as "../common.h", is replaced.
  std::string Respell(const File& file, const std::string& raw) {
    const std::string text = NormalizeSource(raw);
    std::string respelled;
    size_t copied = 0;
    for (const Directive& directive : ScanDirectives(text)) {
      const std::string argument = RespellArgument(file, directive);
      if (argument == directive.argument) continue;
      const auto line_breaks =
          std::count(text.data() + directive.begin, text.data() + directive.end, '\n');
      absl::StrAppend(&respelled, text.substr(copied, directive.begin - copied), "#",
                      directive.name, " ", argument, std::string(line_breaks, '\n'));
      copied = directive.end;
    }
    return respelled + text.substr(copied);
  }

  std::string RespellArgument(const File& file, const Directive& directive) {
    std::string argument = directive.argument;
    std::vector<HeaderName> spellings = ProbedHeaders(directive);
    if (directive.name == "define") NoteMacro(argument);
    if (directive.IsCondition() && absl::StrContains(argument, "__has_include")) {
      for (const std::string& word : WordsOf(argument)) computed_includes_.emplace_back(word, file);
    }
    if (directive.name == "include") {
      if (const std::optional<HeaderName> literal = HeaderNameAt(argument)) {
        spellings = {*literal};
      } else {
        computed_includes_.emplace_back(argument, file);
      }
    }
    std::ranges::reverse(spellings);
    for (const HeaderName& spelling : spellings) {
      const std::optional<File> header = Find(spelling, file);
      if (!header) continue;
      const Path& name = NameOf(*header);
      if (name != FirstLookedFor(spelling, file)) {
        argument.replace(spelling.begin, spelling.end() - spelling.begin,
                         "<" + name.string() + ">");
      }
    }
    return argument;
  }

  // Keeps a definition such as `CONFIG "hopper.h"`, in case of an `#include CONFIG`.
  void NoteMacro(const std::string& definition) {
    const std::pair<std::string, absl::string_view> parts =
        absl::StrSplit(definition, absl::MaxSplits(absl::ByAnyChar(" \t"), 1));
    if (const auto header = HeaderNameAt(absl::StripAsciiWhitespace(parts.second))) {
      header_macros_.emplace(parts.first, *header);
    }
  }

  // Returns whether any header is still to be read. By the last, every macro has been seen.
  bool QueueComputedIncludes() {
    if (!unread_.empty()) return true;
    for (const auto& [macro, includer] : computed_includes_) {
      for (auto [at, end] = header_macros_.equal_range(macro); at != end; ++at) {
        if (const std::optional<File> header = Find(at->second, includer)) NameOf(*header);
      }
    }
    return !unread_.empty();
  }

  // A quoted name is looked for beside its file first, where the request may have put another
  // header.
  static Path FirstLookedFor(const HeaderName& spelling, const File& includer) {
    return ((spelling.quoted ? includer.name.parent_path() : "") / spelling.name)
        .lexically_normal();
  }

  // Returns the file that a compiler would find, with the name that this spelling would find it
  // under.
  std::optional<File> Find(const HeaderName& spelling, const File& includer) {
    const Path plain = Path(spelling.name).lexically_normal();
    std::vector<File> candidates;
    if (spelling.quoted || plain.is_absolute()) {
      candidates.push_back(
          {includer.path.parent_path() / spelling.name, FirstLookedFor(spelling, includer)});
    }
    for (const Path directory : include_directories_) {
      candidates.push_back({directory / spelling.name, plain});
    }
    for (const File& candidate : candidates) {
      std::error_code absent;
      if (is_regular_file(candidate.path, absent)) return candidate;
    }
    not_here_.insert({plain, FirstLookedFor(spelling, includer)});
    return std::nullopt;
  }

  // Each file travels once, so that `#pragma once` holds, and under a name of its own.
  const Path& NameOf(const File& header) {
    std::error_code vanished;
    const auto [named, is_new] = names_.try_emplace(canonical(header.path, vanished));
    Path& name = named->second;
    if (!is_new) return name;
    for (const Path& step : header.name.relative_path()) {
      if (step != "..") name /= step;
    }
    while (!taken_.insert(name).second) name = "_" / name;
    unread_.push_back({header.path, name});
    return name;
  }

  const std::vector<std::string>& include_directories_;
  std::map<Path, Path> names_;  // The keys are real paths.
  std::set<Path> taken_;
  std::set<Path> not_here_;
  std::deque<File> unread_;
  std::multimap<std::string, HeaderName> header_macros_;
  std::vector<std::pair<std::string, File>>
      computed_includes_;  // Each pairs a macro with who includes it.
};

}  // namespace

absl::Status AddSourceAndHeaders(const std::string& path,
                                 const std::vector<std::string>& include_directories,
                                 v1::CompileRequest& request) {
  request.set_file_name(path == "-" ? "stdin.cu" : std::filesystem::path(path).filename().string());
  KILN_ASSIGN_OR_RETURN(const std::string source, ReadInput(path, kMaxGatheredBytes));
  // In the request all headers share one folder, where a directive could find one that it does not
  // find here. Such a header must go under another name.
  std::set<std::filesystem::path> reserved;
  for (;;) {
    HeaderGatherer gatherer(include_directories, reserved);
    KILN_RETURN_IF_ERROR(gatherer.Gather(path, source, request));
    const size_t before = reserved.size();
    for (const auto& header : request.headers()) {
      if (gatherer.not_here().contains(header.name())) reserved.insert(header.name());
    }
    if (reserved.size() == before) return absl::OkStatus();
  }
}

}  // namespace kiln::tools::cli
