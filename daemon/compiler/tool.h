#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/compiler/compiler.h"
#include "daemon/compiler/file_digests.h"
#include "daemon/compiler/toolkit.h"
#include "daemon/compiler/worker_pool.h"

namespace kiln::compiler {

// A compiler tells this about itself.
struct Installation {
  std::string name;  // It is "NVRTC" or "NVCC".
  int version = 0;
  // These files shape all of its output.
  std::vector<std::string> binaries;
  std::vector<std::string> implicit_headers;
  // It searches these folders unasked, and none lies inside another.
  std::vector<std::string> system_headers;
};

// A tool is one toolkit's NVRTC or NVCC, which was seen to work, with its workers. Its files may
// change later. It is thread-safe.
class Tool {
 public:
  struct Compiled {
    wire::Result result;
    bool used_pch = false;
  };

  // Fails with FailedPrecondition if the compiler of `backend` in `toolkit` is damaged or too old.
  static absl::StatusOr<std::shared_ptr<Tool>> Open(Backend backend, const Toolkit& toolkit,
                                                    const Options& options, FileDigests& digests);
  virtual ~Tool() = default;

  virtual absl::StatusOr<Compiled> Compile(const Job& job, Deadline deadline) = 0;
  virtual void ForgetUsersHeaders() {}

  const Toolkit& toolkit() const { return toolkit_; }
  const Installation& installation() const { return installation_; }
  const std::string& build() const { return build_; }
  const std::string& missing_headers() const { return missing_headers_; }

  // Returns true while its files are those that build() describes.
  bool Intact() const;
  // Returns true as well on a machine with no GPU driver.
  bool LocalDriverLoadsItsCode();

 protected:
  Tool(Backend backend, const Toolkit& toolkit, const Options& options);

  // Runs one step of `job` in a worker that suits it.
  absl::StatusOr<wire::Result> Invoke(const Job& job, const wire::Invocation& invocation,
                                      Deadline deadline);
  static bool Confines(const Job& job);

  WorkerPool& pool() { return pool_; }
  const std::string& scratch_root() const { return scratch_root_; }

 private:
  // Fails with FailedPrecondition if the compiler cannot run.
  virtual absl::StatusOr<Installation> Probe() = 0;

  const Toolkit toolkit_;
  const std::string scratch_root_;
  const std::string missing_headers_;
  WorkerPool pool_;
  Installation installation_;
  std::string build_;
  std::vector<std::pair<std::string, FileStamp>> stamps_;
};

// Returns the file that `backend` runs, or nothing if the toolkit lacks it.
const std::string& ProgramOf(Backend backend, const Toolkit& toolkit);

// These are for Tool::Open.
std::shared_ptr<Tool> MakeNvrtcTool(const Toolkit& toolkit, const Options& options);
std::shared_ptr<Tool> MakeNvccTool(const Toolkit& toolkit, const Options& options);

}  // namespace kiln::compiler
