#pragma once

#include <unistd.h>

#include <optional>
#include <string>

#include "cache/store.h"
#include "tests/support/sample_artifact.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_dir.h"

namespace kiln::cache {

using absl::StatusCode;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;
using testing::Must;
using testing::SampleArtifact;
using testing::TempDir;

// A store in a folder of its own, which can be closed and opened again.
class TestStore {
 public:
  explicit TestStore(int64_t max_bytes = int64_t{1} << 30) : max_bytes_(max_bytes) { Open(); }

  void Open(const std::string& vfs = "") {
    Close();
    store_.emplace(database_.emplace(dir_.path(), vfs), max_bytes_);
  }
  void Close() {
    if (store_) store_->FlushUses();
    store_.reset();
    database_.reset();
  }

  // The cubin, or an empty string for a miss.
  std::string Cubin(const std::string& source_key, const std::string& build = "build") {
    return store_.value().Get({source_key, build}).value_or(v1::Artifact()).cubin();
  }

  Store* operator->() { return &store_.value(); }
  Database& database() { return database_.value(); }
  std::string path() const { return dir_ / "store.db"; }

 private:
  const int64_t max_bytes_;
  // In memory where possible: these tests open thousands of stores, and each syncs.
  TempDir dir_{access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp"};
  std::optional<Database> database_;
  std::optional<Store> store_;
};

}  // namespace kiln::cache
