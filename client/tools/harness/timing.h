#pragma once

#include <cuda.h>

#include <memory>
#include <type_traits>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/tools/harness/device.h"

namespace kiln::tools::harness {

// Launches take turns over copies of their weights, which are together too large for L2, as a
// model's layers are.
struct Rotation {
  void RotateOver(int64_t bytes_of_a_copy);

  Device* device = nullptr;
  int copies = 1;
};

// Queues one launch on the device's stream, on the given copy of the weights.
using LaunchFunction = absl::FunctionRef<absl::Status(int copy)>;

// Returns at least 8, and a multiple of the copies of the weights.
int StandardLaunches(const Rotation& rotation);

// Back-to-back launches rotate over the copies, and are captured in a CUDA graph so that
// the host's time does not count.
class LaunchGraph {
 public:
  static absl::StatusOr<LaunchGraph> Capture(const Rotation& rotation, LaunchFunction launch,
                                             int launches);

  // Replays once to warm up, then gives the microseconds a launch in each of `replays` replays,
  // at least one. Starts again if the host was held up meanwhile.
  absl::StatusOr<std::vector<double>> Time(int replays) const;

 private:
  LaunchGraph() = default;

  CUstream stream_ = nullptr;
  int launches_ = 0;
  std::shared_ptr<std::remove_pointer_t<CUgraphExec>> graph_;
};

// This is the method behind Kiln's figures: the median of 7 replays of the standard launches, each
// after a warm-up, with the contenders taking turns. Returns the microseconds of a launch for each
// contender.
absl::StatusOr<std::vector<double>> Race(const Rotation& rotation,
                                         const std::vector<LaunchFunction>& contenders);

// Returns the microseconds of each of `samples` single launches after a flush of L2.
absl::StatusOr<std::vector<double>> TimeCold(const Rotation& rotation, LaunchFunction launch,
                                             int samples);

}  // namespace kiln::tools::harness
