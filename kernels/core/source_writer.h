#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "kernels/core/plan.h"
#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels {

// Writes a kernel's translation unit: a Config struct and an entry that instantiates a path's
// Gemm with it. Only numbers and our own words reach the text.
class SourceWriter {
 public:
  // Starts with the members that every path reads.
  SourceWriter(const Problem& problem, const Candidate& candidate);

  void Number(absl::string_view name, int64_t value);
  void Flag(absl::string_view name, bool value);
  void Member(absl::string_view text);

  // `header` defines Parameters and Gemm in namespace `space`.
  KernelSource Finish(absl::string_view header, absl::string_view space, int threads) const;

 private:
  const Problem& problem_;
  const Candidate& candidate_;
  std::string members_;
};

}  // namespace kiln::kernels
