#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln::nvcc {

using Words = std::vector<std::string>;

// This is an nvcc command that makes one output from one source, and whose every option is known to
// read and write no other file.
struct Arguments {
  // Adds $NVCC_PREPEND_FLAGS, $NVCC_APPEND_FLAGS and $NVCC_CCBIN to `words`, as nvcc does. It fails
  // with NotFound if the command compiles nothing, as a probe or a link does, and with
  // Unimplemented, saying why, if it is any other command that cannot be cached.
  static absl::StatusOr<Arguments> Parse(const Words& words);

  // It is "compile", "cubin", "ptx" or "fatbin".
  std::string product;
  std::string source;
  std::string output;
  // It is empty unless one is wanted.
  std::string depfile;
  std::string depfile_target;
  bool phony_targets = false;
  // It is empty for nvcc's default.
  std::string host_compiler;
  Words include_folders;
  Words system_folders;
  Words pre_includes;
  // These are the other options that shape the result, in order, each as --long-name[=value].
  Words options;
  // This is the command line as it was, less the options that say where outputs go.
  Words without_outputs;
  int threads = 1;

  // Returns the values of an option, by its long name.
  Words ValuesOf(const std::string& name) const;
};

}  // namespace kiln::nvcc
