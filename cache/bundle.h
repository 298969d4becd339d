#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "base/sha256.h"
#include "base/unique_fd.h"
#include "cache/artifact_key.h"
#include "kiln/v1/artifact.pb.h"
#include "kiln/v1/bundle.pb.h"

// A bundle is one relocatable, read-only file of cubins and calibration profiles. Its format is in
// docs/formats.md.
namespace kiln::cache {

// Writes a bundle from front to back, so that it can go straight into a stream.
class BundleWriter {
 public:
  using Sink = std::function<absl::Status(absl::string_view bytes)>;

  explicit BundleWriter(Sink sink) : sink_(std::move(sink)) {}

  absl::Status Add(const v1::Artifact& artifact);
  void Add(const v1::Profile& profile) { *index_.add_profiles() = profile; }
  absl::Status Finish();

  const v1::BundleIndex& index() const { return index_; }
  uint64_t bytes() const { return bytes_; }

 private:
  // Writes the header first if it is due.
  absl::Status Append(absl::string_view bytes);

  Sink sink_;
  Sha256 checksum_;
  v1::BundleIndex index_;
  uint64_t bytes_ = 0;
};

// Reads a bundle with pread alone: it takes no lock and maps nothing, so any file system will do.
// It is thread-safe.
class Bundle {
 public:
  // Checks the whole file. It fails with DataLoss if any of it is damaged, InvalidArgument if it is
  // no bundle, Unimplemented if its format is newer. `name` is for Problem().
  static absl::StatusOr<std::unique_ptr<Bundle>> Open(UniqueFd file, std::string name = "");

  const v1::BundleIndex& index() const { return index_; }
  // Checks the entry again, since the file may have changed.
  absl::StatusOr<v1::Artifact> Read(const v1::BundleIndex::Entry& entry) const;
  // Prefers an entry from the query's own compiler build, and else the last. Trouble is a miss.
  std::optional<v1::Artifact> Get(const Query& query) const;
  // Returns the sound entries of a source key, in the file's order.
  std::vector<v1::Artifact> GetAll(const std::string& source_key) const;

  // Reads every entry again, and returns the first error.
  absl::Status Verify() const;
  // Returns nothing unless a read has found damage since the last Verify() that passed.
  std::string Problem() const;

 private:
  Bundle(UniqueFd file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}
  absl::StatusOr<std::string> ReadAt(uint64_t offset, uint64_t size) const;
  absl::Status CheckHeader(uint64_t file_size) const;
  absl::Status CheckChecksum(uint64_t file_size) const;
  absl::Status LoadIndex(uint64_t file_size);

  UniqueFd file_;
  const std::string name_;
  mutable std::atomic<bool> damaged_ = false;
  v1::BundleIndex index_;
  std::unordered_map<std::string, std::vector<const v1::BundleIndex::Entry*>> by_source_key_;
};

}  // namespace kiln::cache
