#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "daemon/compiler/driver.h"
#include "daemon/compiler/file_digests.h"

namespace kiln::compiler {

// A compiler that was seen to work, with its workers. Its files may change later.
class Toolchain {
 public:
  // FailedPrecondition if the compiler of `backend` in `toolkit` is damaged or too old.
  static absl::StatusOr<std::shared_ptr<Toolchain>> Open(Backend backend, const Toolkit& toolkit,
                                                         const Options& options,
                                                         FileDigests& digests);

  Toolchain(Backend backend, const Toolkit& toolkit, const Options& options);

  Driver& driver() { return *driver_; }
  const Toolkit& toolkit() const { return context_.toolkit; }
  const Installation& installation() const { return installation_; }
  const std::string& build() const { return build_; }
  const std::string& missing_headers() const { return missing_headers_; }

  // Whether its files are still those that build() describes.
  bool Intact() const;
  // True as well on a machine with no GPU driver.
  bool LocalDriverLoadsItsCode();

 private:
  WorkerPool pool_;
  const DriverContext context_;
  const std::unique_ptr<Driver> driver_;
  const std::string missing_headers_;
  Installation installation_;
  std::string build_;
  std::vector<std::pair<std::string, FileStamp>> stamps_;
};

// The best NVRTC, or the best NVCC, on this machine. It keeps to its choice until an upgrade
// changes that compiler's files, and goes on looking while it has none. Thread-safe.
class Installed {
 public:
  Installed(Backend backend, Options options, FileDigests& digests)
      : backend_(backend), options_(std::move(options)), digests_(digests) {}

  // FailedPrecondition, naming what was found and what is needed, if none is usable.
  absl::StatusOr<std::shared_ptr<Toolchain>> Current();

 private:
  bool IsOutdated();
  absl::StatusOr<std::shared_ptr<Toolchain>> Choose();

  const Backend backend_;
  const Options options_;
  FileDigests& digests_;

  std::mutex mutex_;  // Guards the members below.
  absl::StatusOr<std::shared_ptr<Toolchain>> chosen_;
  Clock::time_point next_search_;
};

}  // namespace kiln::compiler
