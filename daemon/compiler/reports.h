#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "daemon/compiler/compiler.h"

// These read what the compilers print.
namespace kiln::compiler {

inline constexpr size_t kMaxLogBytes = 64 << 10;

// Returns the kernels in the output of `ptxas -v`, sorted by name.
std::vector<KernelInfo> ParsePtxasReport(absl::string_view log);

// Returns the size of each parameter of a kernel that `ptx` defines.
absl::StatusOr<std::vector<int>> ParameterBytes(absl::string_view ptx, absl::string_view kernel);

// Returns true if a whole line of `log` matches one of these shell patterns. The lines of source
// that a log quotes are indented, and match none.
bool HasLine(absl::string_view log, std::initializer_list<const char*> patterns);

// The compilers give one status for these failures and for an error in the source. So these look
// for a tool's own diagnostic, whole and in its place, and not for words that a source may hold.
bool ReportsLackOfMemory(absl::string_view log);
bool ReportsBreakdown(absl::string_view log);

// Of two failures of one source, returns the log that is likelier to show its own fault and not the
// compiler's: one that got to the end, with fewer errors. A tie goes to `first`.
absl::string_view MoreTellingLog(absl::string_view first, absl::string_view second);

// Returns `log` without routine reports, as valid UTF-8, cut with a note at kMaxLogBytes.
std::string ReadableLog(absl::string_view log);

// Does the same for a compile that failed. A long log loses its warnings, so that the error is in
// sight.
std::string ErrorLog(absl::string_view log);

}  // namespace kiln::compiler
