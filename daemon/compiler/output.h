#pragma once

#include "daemon/compiler/compiler.h"
#include "daemon/compiler/worker.pb.h"

namespace kiln::compiler {

// Describes a successful compile. It fails with InvalidArgument if a kernel that `job` names is not
// in it.
absl::StatusOr<Output> MakeOutput(const Job& job, wire::Result result);

}  // namespace kiln::compiler
