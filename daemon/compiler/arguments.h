#pragma once

#include <string>
#include <vector>

#include "daemon/compiler/compiler.h"

// These turn a job into what both tools are told.
namespace kiln::compiler {

// Returns the command-line flags of `job`, without its defines and with no path.
std::vector<std::string> CompilerFlags(const Job& job);

// Returns the ways to read `job`, to be tried in order until one compiles. A source that names no
// dialect is C++17 if it can be, as it is to plain nvcc, and else C++20.
std::vector<Job> Readings(const Job& job);

// Returns true if a macro must precede what the compiler includes unasked. The others must follow
// it, since a name such as N would break those headers.
bool ConfiguresCompilersHeaders(const std::string& macro);

// Returns a #define for each macro that precedes those headers, or for each of the others.
enum class Defines { kEarly, kLate };
std::string DefineDirectives(const Job& job, Defines which);

// Returns the trees that a tool is told to search, in order.
HeaderTrees SearchedTrees(const Job& job);
// Returns those and the system's, which are all that the key of `job` covers.
HeaderTrees KeyedTrees(const Job& job);

// The sizes of parameters are read from the PTX.
inline bool NeedsPtx(const Job& job) { return job.outputs.ptx || job.outputs.parameter_bytes; }

}  // namespace kiln::compiler
