#pragma once

#include <CLI/App.hpp>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kiln/v1/key.pb.h"

namespace kiln::tools::cli {

// A flag for each field of a request key. Values go to the daemon as typed.
class KeyFlags {
 public:
  enum class SmCounts { kOne, kSeveral };

  // Adds the options of the key but for its shape.
  void AddOptions(CLI::App& app, SmCounts sm_counts = SmCounts::kOne);
  CLI::Option* AddShapeOption(CLI::App& app);

  bool has_shape() const { return !shape_.empty(); }
  bool has_key_flags() const { return typed_.ByteSizeLong() > 0; }
  const std::string& shape() const { return shape_; }

  // As typed, if the command takes several. Key() then leaves the SM count to the local GPU.
  const std::vector<int32_t>& sm_counts() const { return sm_counts_; }

  // The key with no shape. What the flags leave of arch, SM count and GPU model is taken from the
  // local GPU, if it has the wanted arch.
  v1::RequestKey Key() const;
  // The same with `--shape`, whose M must be one value.
  absl::StatusOr<v1::RequestKey> KeyWithShape() const;

 private:
  v1::RequestKey typed_;
  std::string shape_;
  int64_t groups_ = 0;
  int32_t sm_count_ = 0;
  std::vector<int32_t> sm_counts_;
  bool accumulate_ = false;
  bool batch_invariant_ = false;
};

// Whether `arch`, in any spelling, has this compute capability, such as 90.
bool NamesCapability(std::string arch, int capability);

// Says which card the daemon assumed, if `sent` left that to it.
void NoteAssumedGpu(const v1::RequestKey& sent, const v1::RequestKey& resolved);

}  // namespace kiln::tools::cli
