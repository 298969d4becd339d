#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace kiln::daemon {

// This is a list of strings that differ little. Each is compressed against the first, so any one
// can be read in microseconds without the others.
class SimilarStrings {
 public:
  void Append(const std::string& text);
  std::string operator[](size_t index) const;

  // Returns how much of the heap it holds.
  size_t bytes() const;

 private:
  std::string first_;
  std::vector<std::string> frames_;
};

}  // namespace kiln::daemon
