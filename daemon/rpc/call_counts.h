#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::daemon {

// Sums the calls that clients say they served or forwarded. Each pair of a function and a reason
// becomes a series of the metrics, so their spelling and their number are bounded. It is
// thread-safe.
class CallCounts {
 public:
  static constexpr size_t kMaxNameBytes = 64;
  static constexpr int kMaxSeries = 1024;
  static constexpr int kMaxSeriesOfUser = 256;
  // It stands for both names of what came past those limits, but for the empty reason.
  static constexpr const char* kOther = "other";

  // Adds all of `report`, or none of it if a name is bad.
  absl::Status Add(const v1::ReportCallsRequest& report, uint32_t uid);

  // Sorts them by function, then reason.
  std::vector<v1::ReportCallsRequest::Count> List();

 private:
  std::mutex mutex_;  // Guards both maps.
  std::map<std::pair<std::string, std::string>, uint64_t> sums_;
  std::map<uint32_t, int> series_begun_;  // The keys are users.
};

}  // namespace kiln::daemon
