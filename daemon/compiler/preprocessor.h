#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// Reads what NVCC's preprocessor says of the files that it uses.
namespace kiln::compiler {

// The files that the Makefile rule of `gcc -MD` depends on.
std::vector<std::string> Prerequisites(absl::string_view rule);

// The search path in the output of `gcc -E -v`, as real paths of which none lies inside another.
std::vector<std::string> SystemIncludeDirectories(absl::string_view verbose_output);

// By spelling alone.
bool IsWithin(const std::filesystem::path& file, const std::filesystem::path& directory);

}  // namespace kiln::compiler
