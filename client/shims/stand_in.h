#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/commands/session.h"
#include "client/shims/compilation.h"

namespace kiln::nvcc {

// Does what `nvcc` would with these words, and returns its wait status. Nothing means that the
// caller is to run the real one.
std::optional<int> StandIn(const std::string& nvcc, const Words& words);

// Goes through the daemon's offers, and returns the first whose inputs hold here. `refusals` gets
// why each before it did not.
std::optional<v1::NvccResult> AwaitResult(commands::Session& session, const Folders& folders,
                                          Words& refusals);

}  // namespace kiln::nvcc
