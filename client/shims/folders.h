#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace kiln::nvcc {

// This names a file by a position in the command's folders, and so means the same in any install.
struct Place {
  uint32_t folder = 0;
  std::string name;

  auto operator<=>(const Place&) const = default;
};

struct Folder {
  // It is as the command spells it. An empty one is the working folder.
  std::string path;
  // This is the option or the variable that names it, if one does.
  std::string origin;
};

// These are all the folders that a command can include from: three that every command has, those of
// its absolute includes, and then the search path in its order.
struct Folders {
  static constexpr uint32_t kSources = 0;
  static constexpr uint32_t kWorking = 1;
  static constexpr uint32_t kRoot = 2;

  std::string PathOf(const Place& place) const;

  // Adds the folder of an absolute path, and returns the path with a mark in its stead.
  std::string AddAndMark(const std::string& path);
  // Returns the place that such a path stands for, or nothing if it has no mark.
  static std::optional<Place> ReadMark(absl::string_view path);
  // These swap the absolute folders in a text for marks, and back.
  std::string Mark(absl::string_view text) const;
  std::string Unmark(absl::string_view text) const;

  std::vector<Folder> all;
  uint32_t first_searched = 0;
};

}  // namespace kiln::nvcc
