#pragma once

#include <cstdint>
#include <functional>

namespace kiln::daemon {

// Who is behind a call, by the kernel's word.
struct Caller {
  // What limits and fairness count by: one value for each process.
  int64_t client = 0;
  uint32_t uid = 0;
  bool admin = false;
  // True once the caller has hung up or passed its deadline.
  std::function<bool()> gone = [] { return false; };
};

}  // namespace kiln::daemon
