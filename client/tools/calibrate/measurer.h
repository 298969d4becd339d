#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/tools/harness/reference.h"
#include "client/tools/harness/timing.h"
#include "kiln/v1/calibration_record.pb.h"

namespace kiln::tools::calibrate {

// Checks and times candidates on this process's GPU. Operands and their reference are kept while
// the shape stays the same, and loaded kernels while the problem does.
class Measurer {
 public:
  Measurer(std::string socket, bool cold_cache, int samples)
      : socket_(std::move(socket)), cold_cache_(cold_cache), samples_(samples) {}

  // Fills in the error and the times. After an internal error the GPU context may be unusable.
  absl::Status Measure(v1::Measurement& measurement);

 private:
  absl::Status SetShape(kiln_client* client, const v1::RequestKey& key);
  absl::StatusOr<kiln_client*> ClientFor(v1::RequestKey key, const std::string& candidate);
  absl::StatusOr<std::vector<double>> TimeSteady(harness::LaunchFunction launch);

  const std::string socket_;
  const bool cold_cache_;
  const int samples_;

  std::unique_ptr<harness::Device> device_;
  std::map<std::string, harness::OwnedClient> clients_;
  std::optional<harness::Workload> workload_;
  std::optional<harness::Reference> reference_;
  double fastest_ = 0;
  absl::Time rested_at_ = absl::InfinitePast();
};

}  // namespace kiln::tools::calibrate
