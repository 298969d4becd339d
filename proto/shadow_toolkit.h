#pragma once

#include <filesystem>
#include <string>

// `kiln exec` points CUDA_HOME at a shadow of the toolkit, whose nvcc is Kiln's stand-in. A daemon
// or a `kiln exec` that starts under it must see through the shadow.
namespace kiln {

// A shadow holds a link of this name, to the toolkit that it stands for.
inline constexpr const char* kShadowedToolkitLink = ".kiln-toolkit";

inline std::string Unshadowed(const std::string& toolkit) {
  std::error_code no_shadow;
  const std::string real =
      std::filesystem::read_symlink(toolkit + "/" + kShadowedToolkitLink, no_shadow);
  return no_shadow ? toolkit : real;
}

}  // namespace kiln
