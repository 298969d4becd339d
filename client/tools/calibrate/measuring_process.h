#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/unique_fd.h"
#include "kiln/v1/calibration_record.pb.h"

namespace kiln::tools::calibrate {

// A child process measures, so that a kernel which crashes or hangs takes nothing with it. It
// is started on demand and kept until it fails.
class MeasuringProcess {
 public:
  // `arguments` make this same program call ServeMeasurements.
  MeasuringProcess(std::vector<std::string> arguments, absl::Duration patience)
      : arguments_(std::move(arguments)), patience_(patience) {}
  MeasuringProcess(const MeasuringProcess&) = delete;
  MeasuringProcess& operator=(const MeasuringProcess&) = delete;
  ~MeasuringProcess() { Stop(); }

  // Fills in the error and the times. A crash or a hang is an internal error.
  absl::Status Measure(v1::Measurement& measurement);

  // Returns the child's wait status.
  int Stop();

 private:
  absl::Status Start();

  const std::vector<std::string> arguments_;
  const absl::Duration patience_;
  pid_t pid_ = -1;
  UniqueFd connection_;
};

// The child runs this, which answers the requests on standard input until it closes.
absl::Status ServeMeasurements(const std::string& socket, bool cold_cache, int samples);

}  // namespace kiln::tools::calibrate
