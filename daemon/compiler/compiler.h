#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln::compiler {

enum class Backend { kNvrtc, kNvrtcNoPch, kNvcc };

// Include name to content.
using Headers = std::map<std::string, std::string>;

struct Job {
  Backend backend = Backend::kNvrtc;
  std::string arch;
  // The translation unit is `prefix` then `body`; the prefix is what gets precompiled.
  std::string prefix;
  std::string body;
  std::shared_ptr<const Headers> headers;
  // The kernel whose resources to report.
  std::string entry;
};

struct Output {
  std::string cubin;
  std::string log;
  int registers = 0;
  int spill_bytes = 0;
  int static_shared_bytes = 0;
  bool used_pch = false;
  std::chrono::microseconds duration{};
};

// Which compiler a back end runs.
struct Identity {
  std::string build;  // A digest of its binaries.
  int toolkit_version = 0;
};

// Compiles in worker processes. Thread-safe.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // FailedPrecondition, naming what was found and what is needed, if the back end is unusable.
  virtual absl::StatusOr<Identity> Identify(Backend backend) = 0;

  // Blocks until a worker has run `job`. The caller queues: at most workers() calls run at once.
  // InvalidArgument carries the log of a source that does not compile; any other error (a crash,
  // the deadline, the memory cap) might not happen again.
  virtual absl::StatusOr<Output> Compile(const Job& job) = 0;

  virtual int workers() const = 0;
};

// The options that shape the code of `job`. They hold no path, and belong in its key.
std::vector<std::string> CodeOptions(const Job& job);

}  // namespace kiln::compiler
