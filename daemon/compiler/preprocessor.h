#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// These read what NVCC's preprocessor says of the files that it uses.
namespace kiln::compiler {

// Returns the files that the Makefile rule of `gcc -MD` depends on.
std::vector<std::string> Prerequisites(absl::string_view rule);

// Returns the search path in the output of `gcc -E -v`, as real paths of which none lies inside
// another.
std::vector<std::string> SystemIncludeDirectories(absl::string_view verbose_output);

// Judges by spelling alone.
bool IsWithin(const std::filesystem::path& file, const std::filesystem::path& directory);

}  // namespace kiln::compiler
