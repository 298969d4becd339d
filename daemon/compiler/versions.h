#pragma once

#include <string_view>

namespace kiln::compiler {

// These are toolkit versions, as CUDA counts them: 1000 * major + 10 * minor.
inline constexpr int kOldestToolkit = 12010;  // It is the first with st.async.
inline constexpr int kFirstWithMinimal = 12040;
inline constexpr int kFirstWithPch = 12080;
inline constexpr int kFirstWithOwnCache = 12090;  // It also brought --frandom-seed.

constexpr int ToolkitVersion(int major, int minor) { return 1000 * major + 10 * minor; }

// Takes a target such as "sm_100a". Returns 0 if every toolkit that Kiln takes has it, or if none
// that it knows does.
inline int FirstToolkitFor(std::string_view arch) {
  if (arch.starts_with("sm_88") || arch.starts_with("sm_110")) return 13000;
  if (arch.starts_with("sm_103") || arch.starts_with("sm_121") || arch.ends_with("f")) return 12090;
  if (arch.starts_with("sm_100") || arch.starts_with("sm_101") || arch.starts_with("sm_120")) {
    return 12080;
  }
  return 0;
}

}  // namespace kiln::compiler
