#pragma once

#include <CLI/App.hpp>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/support/daemon.h"
#include "client/tools/support/request.h"

namespace kiln::tools::cli {

// These flags name a kernel. `--set` gives any parameter of any family, and flags such as `--dtype`
// are its short forms. Values go to the daemon as typed.
class KeyFlags {
 public:
  enum class SmCounts { kOne, kSeveral };

  // Adds every option but `--shape`.
  void AddOptions(CLI::App& app, SmCounts sm_counts = SmCounts::kOne);
  CLI::Option* AddShapeOption(CLI::App& app);

  bool has_shape() const { return !shape_.empty(); }
  bool has_key_flags() const { return !Settings().empty(); }

  // A command that takes several counts finds them here, and Key() has the local GPU's.
  const std::vector<int32_t>& sm_counts() const { return sm_counts_; }

  // Returns the key without `--shape`. What the flags leave of arch, SM count and GPU model is
  // taken from the local GPU, if it has the wanted arch.
  absl::StatusOr<v1::RequestKey> Key() const;
  // Returns the key with `--shape`, whose M must be one value.
  absl::StatusOr<v1::RequestKey> KeyWithShape(Daemon& daemon) const;
  // Reads the shapes file at `path`, or `--shape` if that is empty.
  absl::StatusOr<std::vector<Request>> Requests(Daemon& daemon, const std::string& path) const;

 private:
  // Returns each NAME=VALUE that was given, in either form.
  std::vector<std::string> Settings() const;

  std::vector<std::string> settings_;
  std::map<std::string, std::string> short_forms_;
  std::string shape_;
  int32_t sm_count_ = 0;
  std::vector<int32_t> sm_counts_;
};

// Returns whether `arch`, in any spelling, has this compute capability, such as 90.
bool NamesCapability(std::string arch, int capability);

// Says which card the daemon assumed, if `sent` left that to it.
void NoteAssumedGpu(const v1::RequestKey& sent, const v1::RequestKey& resolved);

}  // namespace kiln::tools::cli
