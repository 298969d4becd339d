#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace kiln::kernels {

// A kernel's translation unit is `prefix` followed by `body`. The prefix holds the includes and is
// the same for many kernels, so it can be precompiled.
struct KernelSource {
  std::string label;
  std::string prefix;
  std::string body;
  std::string entry;  // This names the kernel of a recipe's first launch.
  int effort = 0;     // This grows with the time that it takes to compile, up to a few hundred.
};

// Writes a translation unit: a struct kiln::Config, and entries that pass it to a header's
// templates. Only numbers and our own words may reach the text.
class SourceWriter {
 public:
  explicit SourceWriter(absl::string_view header) : header_(header) {}

  // These add a member to Config. A `type` is named from within namespace kiln.
  void Number(absl::string_view name, int64_t value);
  void Flag(absl::string_view name, bool value);
  void Type(absl::string_view name, absl::string_view type);
  void Member(absl::string_view text);

  // Adds a kernel that calls `space`::Run on its one parameter, a `space`::Parameters<Config>.
  // Profilers show its `name`.
  void Entry(absl::string_view name, absl::string_view space, int threads, int blocks_per_sm = 1);

  // The members and entries that follow get a new Config, in a namespace of its own.
  void EndConfig();

  KernelSource Finish(std::string label, int effort = 0) const;

 private:
  std::string Namespace() const;
  std::string OpenConfig() const;

  std::string header_;
  int ended_configs_ = 0;
  std::string ended_;
  std::string members_;
  std::string entries_;
  std::string first_entry_;
};

}  // namespace kiln::kernels
