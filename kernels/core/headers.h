#pragma once

#include <span>

#include "absl/strings/string_view.h"

namespace kiln::kernels {

struct Header {
  absl::string_view name;  // As an #include spells it.
  absl::string_view content;
};

// Every device header, embedded at build time and sorted by name. Built-in kernels include nothing
// else, not even from the toolkit.
std::span<const Header> DeviceHeaders();

}  // namespace kiln::kernels
