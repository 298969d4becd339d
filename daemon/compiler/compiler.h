#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln::compiler {

enum class Backend { kNvrtc, kNvrtcNoPch, kNvcc };

// Include name to content.
using Headers = std::map<std::string, std::string>;

// A directory of headers, as it was when a job was made.
class HeaderTree {
 public:
  virtual ~HeaderTree() = default;
  virtual const std::string& directory() const = 0;
  // Of the names and content of its files. It holds no path.
  virtual const std::string& digest() const = 0;
  // Fails if any file has changed since, so that digest() may not describe what was read.
  virtual absl::Status CheckUnchanged() const = 0;
};
using HeaderTrees = std::vector<std::shared_ptr<const HeaderTree>>;

// What NVRTC reads before a user's source.
enum class Preamble {
  // What NVCC declares unasked, with its types: int64_t is long.
  kAsNvcc,
  // For sources written for NVRTC. The same names with its types, where int64_t is long long; or
  // else, if the source cannot bear those, nothing.
  kNative,
  kNone,
};

// What a source that came from a client adds to a job. It compiles in a process of its own, which
// can read nothing but the compiler and its header trees.
struct UserSource {
  // As diagnostics show it.
  std::string file_name;
  // Such as "reduce<float, 256>": kernels to instantiate. None: every kernel in the source.
  std::vector<std::string> kernels;
  std::map<std::string, std::string> defines;
  // Already checked against the allowlist, and spelled so that both compilers take them.
  std::vector<std::string> options;
  // Searched in this order, after the job's own headers.
  HeaderTrees libraries;
  HeaderTrees toolkit_headers;
  // What NVCC's preprocessor searches by itself.
  HeaderTrees system_headers;
  Preamble preamble = Preamble::kAsNvcc;
  bool want_ptx = false;
};

struct Job {
  Backend backend = Backend::kNvrtc;
  std::string arch;
  // The translation unit is `prefix` then `body`; the prefix is what gets precompiled.
  std::string prefix;
  std::string body;
  std::shared_ptr<const Headers> headers;
  // The kernel whose resources to report. Empty: the first.
  std::string entry;
  // Absent for the built-in kernels.
  std::optional<UserSource> user;
};

struct KernelInfo {
  std::string name;  // For cuModuleGetFunction.
  int registers = 0;
  int spill_bytes = 0;
  int static_shared_bytes = 0;
  std::vector<int> parameter_bytes;  // Only of a user's source.
};

struct Output {
  std::string cubin;
  // Warnings, without the compilers' routine reports.
  std::string log;
  // Of the entry.
  int registers = 0;
  int spill_bytes = 0;
  int static_shared_bytes = 0;
  // An earlier compile had already built this one's precompiled header.
  bool used_pch = false;
  std::chrono::microseconds duration{};
  // One for each of `user->kernels`, or else every kernel in the cubin, sorted by name.
  std::vector<KernelInfo> kernels;
  std::string ptx;  // If `user->want_ptx`.
  // As in Identity. An upgrade may have replaced the compiler since the job's key was taken.
  std::string binaries;
};

// Which compiler a back end runs.
struct Identity {
  std::string build;  // A digest of its binaries.
  int toolkit_version = 0;
  // For the operator, if the back end works with less than it should.
  std::string caveat;
  // The digest that `build` starts as, and that its users leave alone.
  std::string binaries;
  // Where a user's source finds the toolkit's headers and, under NVCC, the system's.
  std::vector<std::string> toolkit_headers;
  std::vector<std::string> system_headers;
};

// Compiles in worker processes. Thread-safe.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // FailedPrecondition, naming what was found and what is needed, if the back end is unusable.
  // The answer follows what is installed.
  virtual absl::StatusOr<Identity> Identify(Backend backend) = 0;

  // Blocks until a worker has run `job`. The caller queues, so that about workers() run at once.
  // InvalidArgument carries the log of a source that does not compile; any other error (a crash,
  // the deadline, the memory cap) might not happen again.
  virtual absl::StatusOr<Output> Compile(const Job& job) = 0;

  virtual int workers() const = 0;

  // Deletes the precompiled headers of users' sources, which hold their headers and defines.
  virtual void ForgetUsersHeaders() {}
};

// All that shapes the output of `job` but its text, its in-memory headers and the toolkit. It holds
// no path, and belongs in the job's key.
std::vector<std::string> CodeOptions(const Job& job);

// Fails if the headers on disk are no longer those that the job's key describes.
absl::Status CheckHeadersUnchanged(const Job& job);

}  // namespace kiln::compiler
