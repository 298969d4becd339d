#pragma once

#include <string>

#include "absl/strings/str_cat.h"

namespace kiln::compiler {

// Toolkit versions, as CUDA counts them: 1000 * major + 10 * minor.
inline constexpr int kOldestToolkit = 12010;  // The first with st.async.
inline constexpr int kFirstWithMinimal = 12040;
inline constexpr int kFirstWithPch = 12080;
inline constexpr int kFirstWithOwnCache = 12090;  // Also the first with --frandom-seed.

constexpr int ToolkitVersion(int major, int minor) { return 1000 * major + 10 * minor; }

inline std::string VersionName(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

}  // namespace kiln::compiler
