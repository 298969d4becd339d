#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "daemon/compiler/compiler.h"
#include "daemon/frontends/sources/attempts.h"
#include "daemon/frontends/sources/libraries.h"
#include "kiln/v1/sources.pb.h"

namespace kiln::sources {

// This limits the source and its headers together.
inline constexpr size_t kMaxTextBytes = size_t{8} << 20;
inline constexpr int kMaxHeaders = 1024;
// This limits each list: kernels, defines, options and libraries.
inline constexpr int kMaxListLength = 256;
// This limits one kernel name, define or option.
inline constexpr size_t kMaxItemBytes = 4096;

// Checks every field but `fetch`. Requests that differ only in spelling give the same job.
absl::StatusOr<compiler::Job> MakeJob(const v1::CompileRequest& request,
                                      const Libraries& libraries);

// Returns what MakeJob() gave, for the compiler of `attempt` and with that compiler's headers as
// they are now.
absl::StatusOr<compiler::Job> JobFor(const Attempt& attempt, compiler::Job job,
                                     compiler::Compiler& compiler, const Libraries& libraries);

}  // namespace kiln::sources
