#include "client/shims/folders.h"

#include <filesystem>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace kiln::nvcc {
namespace {

using Replacements = std::vector<std::pair<std::string, std::string>>;

// No path, source or log holds a zero byte of its own.
std::string MarkOf(size_t folder) { return absl::StrCat(std::string(1, '\0'), folder, "/"); }

}  // namespace

std::string Folders::PathOf(const Place& place) const {
  const std::string& folder = all[place.folder].path;
  return absl::StrCat(folder, folder.empty() || folder.ends_with('/') ? "" : "/", place.name);
}

std::string Folders::AddAndMark(const std::string& path) {
  const std::filesystem::path file = path;
  all.push_back({file.parent_path()});
  return MarkOf(all.size() - 1) + file.filename().native();
}

std::optional<Place> Folders::ReadMark(absl::string_view path) {
  if (path.empty() || path.front() != '\0') return std::nullopt;
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(path.substr(1), absl::MaxSplits('/', 1));
  Place place = {.name = parts.second};
  if (!absl::SimpleAtoi(parts.first, &place.folder)) return std::nullopt;
  return place;
}

std::string Folders::Mark(absl::string_view text) const {
  Replacements marks;
  for (uint32_t i = 0; i < all.size(); ++i) {
    const std::string start = PathOf({i});
    if (start.starts_with('/') && start != "/") marks.emplace_back(start, MarkOf(i));
  }
  return absl::StrReplaceAll(text, marks);
}

std::string Folders::Unmark(absl::string_view text) const {
  Replacements paths;
  for (uint32_t i = 0; i < all.size(); ++i) paths.emplace_back(MarkOf(i), PathOf({i}));
  return absl::StrReplaceAll(text, paths);
}

}  // namespace kiln::nvcc
