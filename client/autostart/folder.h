#pragma once

#include <filesystem>
#include <string>

// A user's private daemons share one folder.
namespace kiln::autostart {

inline constexpr char kLinkExtension[] = ".link";
inline constexpr char kSocketExtension[] = ".sock";

// Creates the folder if need be. Returns an empty string, or else why it is not safe to use.
std::string ClaimFolder(const std::filesystem::path& folder);

// Returns a file name that stands for `text`. It is short, since a socket's whole path has to be.
std::string ShortName(const std::string& text, const char* extension);

// Tells one build of a program from another, and changes when the file is replaced.
std::string BuildStamp(const std::string& program);

}  // namespace kiln::autostart
