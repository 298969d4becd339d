#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "daemon/compiler/compiler.h"

// Reads what the compilers print.
namespace kiln::compiler {

inline constexpr size_t kMaxLogBytes = 64 << 10;

// The kernels in the output of `ptxas -v`, sorted by name.
std::vector<KernelInfo> ParsePtxasReport(absl::string_view log);

// The size of each parameter of a kernel that `ptx` defines.
absl::StatusOr<std::vector<int>> ParameterBytes(absl::string_view ptx, absl::string_view kernel);

// `log` without routine reports, as valid UTF-8, cut with a note at kMaxLogBytes.
std::string ReadableLog(absl::string_view log);

// The same for a compile that failed. A long log loses its warnings, so that the error is in sight.
std::string ErrorLog(absl::string_view log);

}  // namespace kiln::compiler
