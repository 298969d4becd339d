#pragma once

#include <string>
#include <vector>

namespace kiln {

// Returns the null-terminated array that exec and NVRTC take. It points into `strings`.
template <typename Strings>
std::vector<char*> CStrings(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace kiln
