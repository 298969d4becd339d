#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace kiln::daemon {

// A list of strings that differ little. Each is compressed against the first, so any one can be
// read in microseconds without the others.
class SimilarStrings {
 public:
  void Append(const std::string& text);
  std::string operator[](size_t index) const;

  // Of the heap.
  size_t bytes() const;

 private:
  std::string first_;
  std::vector<std::string> frames_;
};

}  // namespace kiln::daemon
