#pragma once

#include <filesystem>
#include <string>

// A user's private daemons share one folder, which also holds what `kiln exec` makes.
namespace kiln::autostart {

inline constexpr char kLinkExtension[] = ".link";
inline constexpr char kSocketExtension[] = ".sock";

// Creates the folder if need be. Returns an empty string, or else why it is not safe to use.
std::string ClaimFolder(const std::filesystem::path& folder);

// Returns "kiln-UID" under `parent`.
std::filesystem::path OwnFolderIn(const std::filesystem::path& parent);

struct UserFolder {
  std::filesystem::path path;  // It is empty if no folder is safe to use.
  std::string detour;          // This says why it is not the usual one, if it is not.
};

// Claims the usual folder, in the user's cache, or else one among the temporary files.
UserFolder FindUserFolder();

// Returns a file name that stands for `text`. It is short, since a socket's whole path has to be.
std::string ShortName(const std::string& text, const char* extension);

// Tells one build of a program from another, and changes when the file is replaced.
std::string BuildStamp(const std::string& program);

}  // namespace kiln::autostart
