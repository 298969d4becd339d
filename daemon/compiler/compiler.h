#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln::compiler {

enum class Backend { kNvrtc, kNvrtcNoPch, kNvcc };

// This maps include names to their content.
using Headers = std::map<std::string, std::string>;

// This is a directory of headers, as it was when a job was made.
struct HeaderTree {
  std::string directory;
  // It covers the files' names and content, and no path.
  std::string digest;
  // It fails if any file has changed since, so that `digest` may not describe what was read.
  std::function<absl::Status()> check_unchanged;
};
using HeaderTrees = std::vector<HeaderTree>;

// This says what NVRTC reads before a source.
enum class Preamble {
  // It reads what NVCC declares unasked, with NVCC's types: int64_t is long.
  kAsNvcc,
  // It reads the same names with its own types, where int64_t is long long. If the source cannot
  // bear those, it reads nothing.
  kNative,
  kNone,
  // It leaves out even its own texture and runtime declarations, and every liberty that code
  // written for NVCC takes. This is the quickest.
  kMinimal,
};

inline constexpr char kDefaultFileName[] = "kernel.cu";

// A job is a tool, its arguments, its files and the outputs that are wanted. It says nothing of the
// front end that made it.
struct Job {
  Backend backend = Backend::kNvrtc;

  std::string arch;
  // These are spelled so that both compilers take them, and none names a file.
  std::vector<std::string> options = {"--std=c++20"};
  std::map<std::string, std::string> defines;
  // These kernels, such as "reduce<float, 256>", are instantiated.
  std::vector<std::string> kernels;
  Preamble preamble = Preamble::kMinimal;

  std::string file_name = kDefaultFileName;
  // The translation unit is `prefix` then `body`; the prefix is what gets precompiled.
  std::string prefix;
  std::string body;
  // Includes are sought in these four, in this order. Only NVCC searches the system's headers.
  std::shared_ptr<const Headers> headers = std::make_shared<Headers>();
  HeaderTrees libraries;
  HeaderTrees toolkit_headers;
  HeaderTrees system_headers;
  // A client wrote the files. They compile in a process of their own, which can read nothing else
  // but the compiler, and they are private to that client.
  bool untrusted = false;

  // The output reports the resources of this kernel, or of the first if this is empty.
  std::string entry;
  // Every job yields a cubin and a log. These name further outputs.
  struct {
    bool ptx = false;
    bool parameter_bytes = false;
  } outputs;
};

// Returns whether `holds` is true of the job's source, or of one of its headers.
bool AnyFile(const Job& job, const auto& holds) {
  return holds(job.prefix + job.body) ||
         std::ranges::any_of(*job.headers, holds, &Headers::value_type::second);
}

struct KernelInfo {
  std::string name;  // cuModuleGetFunction takes it.
  int registers = 0;
  int spill_bytes = 0;
  int static_shared_bytes = 0;
  std::vector<int> parameter_bytes;
};

struct Output {
  std::string cubin;
  // These are warnings, without the compilers' routine reports.
  std::string log;
  // These three describe the entry.
  int registers = 0;
  int spill_bytes = 0;
  int static_shared_bytes = 0;
  // An earlier compile had already built this one's precompiled header.
  bool used_pch = false;
  std::chrono::microseconds duration{};
  // These are the job's `kernels`, or if it names none, all in the cubin, sorted by name.
  std::vector<KernelInfo> kernels;
  std::string ptx;
  // This is as in Identity. An upgrade may have replaced the compiler since the job's key was
  // taken.
  std::string binaries;
};

// This says which compiler a back end runs.
struct Identity {
  std::string build;  // It is a digest of its binaries.
  int toolkit_version = 0;
  // This tells the operator if the back end works with less than it should.
  std::string caveat;
  // `build` starts as this digest, which its users leave alone.
  std::string binaries;
  // A user's source finds the toolkit's headers here and, under NVCC, the system's.
  std::vector<std::string> toolkit_headers;
  std::vector<std::string> system_headers;
};

// Compiles in worker processes. It is thread-safe.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // Fails with FailedPrecondition, naming what was found and what is needed, if the back end is
  // unusable. The answer follows what is installed.
  virtual absl::StatusOr<Identity> Identify(Backend backend) = 0;

  // Blocks until a worker has run `job`. The caller queues, so that about workers() run at once.
  // InvalidArgument carries the log of a source that does not compile; any other error (a crash,
  // the deadline, the memory cap) might not happen again.
  virtual absl::StatusOr<Output> Compile(const Job& job) = 0;

  virtual int workers() const = 0;

  // Deletes the precompiled headers of untrusted jobs, which hold their headers and defines.
  virtual void ForgetUsersHeaders() {}
};

// Returns all that shapes the output of `job` but its text, its in-memory headers and the toolkit.
// It holds no path, and belongs in the job's key.
std::vector<std::string> CodeOptions(const Job& job);

// Fails if the headers on disk are no longer those that the job's key describes.
absl::Status CheckHeadersUnchanged(const Job& job);

}  // namespace kiln::compiler
