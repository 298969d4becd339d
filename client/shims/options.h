#pragma once

#include "absl/strings/string_view.h"

// These are the options that the stand-in understands. One that is not here may name a file, or
// make the result depend on the machine, so its command goes to the real nvcc.
namespace kiln::nvcc {

enum class Role {
  kProduct,
  // These five say where outputs go.
  kOutput,
  kWantDepfile,
  kDepfile,
  kDepfileTarget,
  kPhonyTargets,
  kHostCompiler,
  kIncludeFolders,
  kSystemFolders,
  kPreIncludes,
  kThreads,
  // It has no effect on a compile.
  kIgnored,
  // It shapes the result, and goes into the key as it is.
  kKeyed,
};

struct Option {
  const char* name;
  const char* short_name;
  bool takes_value = false;
  Role role = Role::kKeyed;
  // If set, a value is cached only if this returns true.
  bool (*allows)(absl::string_view value) = nullptr;
};

// `spelling` has its dashes. Returns null if the option is unknown.
const Option* FindOption(absl::string_view spelling);

}  // namespace kiln::nvcc
