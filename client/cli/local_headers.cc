#include "client/cli/local_headers.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/directives.h"
#include "base/status_macros.h"
#include "client/cli/support/files.h"

namespace kiln::cli {
namespace {

// The daemon's own limit is lower, and its refusal says what to do.
constexpr size_t kMaxGatheredBytes = 24 << 20;

class HeaderGatherer {
 public:
  using Path = std::filesystem::path;

  // A file here, and its name in the request.
  struct File {
    Path path;
    Path name;
  };

  explicit HeaderGatherer(const std::vector<std::string>& include_directories)
      : include_directories_(include_directories) {}

  absl::Status Gather(const Path& source, v1::CompileRequest& request) {
    KILN_ASSIGN_OR_RETURN(*request.mutable_source(), Read({source}));
    for (; !unread_.empty(); unread_.pop_front()) {
      v1::CompileRequest::Header& header = *request.add_headers();
      header.set_name(unread_.front().name);
      KILN_ASSIGN_OR_RETURN(*header.mutable_content(), Read(unread_.front()));
    }
    return absl::OkStatus();
  }

 private:
  // Queues what `file` includes. An include that would not find its header under the name that the
  // header has in the request, such as "../common.h", is respelled.
  absl::StatusOr<std::string> Read(const File& file) {
    KILN_ASSIGN_OR_RETURN(const std::string raw, ReadInput(file.path, kMaxGatheredBytes));
    bytes_ += raw.size();
    if (bytes_ > kMaxGatheredBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the headers pass ", kMaxGatheredBytes >> 20,
                       " MiB; register large trees with kilnd --library"));
    }
    const std::string text = NormalizeSource(raw);
    std::string respelled;
    size_t copied = 0;
    for (const Directive& directive : ScanDirectives(text)) {
      const std::optional<File> header = Find(directive, file);
      if (!header) continue;
      const Path& name = NameOf(*header);
      if (name == header->name && !IsShadowed(directive, file, name)) continue;
      const auto line_breaks =
          std::count(text.data() + directive.begin, text.data() + directive.end, '\n');
      absl::StrAppend(&respelled, text.substr(copied, directive.begin - copied), "#include <",
                      name.string(), ">", std::string(line_breaks, '\n'));
      copied = directive.end;
    }
    return respelled + text.substr(copied);
  }

  static Path Spelling(const Directive& directive) {
    return directive.argument.substr(1, directive.argument.size() - 2);
  }

  // A quoted include looks beside its file first, where the request may have put another header.
  static bool IsShadowed(const Directive& directive, const File& includer, const Path& name) {
    return directive.argument[0] == '"' &&
           (includer.name.parent_path() / Spelling(directive)).lexically_normal() != name;
  }

  // The file that a directive includes, with the name that the directive as it stands would find.
  std::optional<File> Find(const Directive& directive, const File& includer) const {
    const bool quoted = absl::StartsWith(directive.argument, "\"");
    if (directive.name != "include" || directive.argument.size() < 3 ||
        !(quoted || absl::StartsWith(directive.argument, "<"))) {
      return std::nullopt;
    }
    const Path spelling = Spelling(directive);
    if (spelling.is_absolute()) return std::nullopt;
    std::vector<File> candidates;
    if (quoted)
      candidates.push_back(
          {includer.path.parent_path() / spelling, includer.name.parent_path() / spelling});
    for (const Path directory : include_directories_)
      candidates.push_back({directory / spelling, spelling});
    for (const File& candidate : candidates) {
      std::error_code absent;
      if (is_regular_file(candidate.path, absent))
        return File{candidate.path, candidate.name.lexically_normal()};
    }
    return std::nullopt;
  }

  // Each file travels once, so that `#pragma once` holds, and under a name of its own.
  const Path& NameOf(const File& header) {
    std::error_code vanished;
    const auto [named, is_new] = names_.try_emplace(canonical(header.path, vanished));
    Path& name = named->second;
    if (!is_new) return name;
    for (const Path& step : header.name) {
      if (step != "..") name /= step;
    }
    while (!taken_.insert(name).second) name = "_" / name;
    unread_.push_back({header.path, name});
    return name;
  }

  const std::vector<std::string>& include_directories_;
  std::map<Path, Path> names_;  // By real path.
  std::set<Path> taken_;
  std::deque<File> unread_;
  size_t bytes_ = 0;
};

}  // namespace

absl::Status AddSourceAndHeaders(const std::string& path,
                                 const std::vector<std::string>& include_directories,
                                 v1::CompileRequest& request) {
  request.set_file_name(path == "-" ? "stdin.cu" : std::filesystem::path(path).filename().string());
  return HeaderGatherer(include_directories).Gather(path, request);
}

}  // namespace kiln::cli
