#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/tools/calibrate/measuring_process.h"
#include "client/tools/calibrate/record.h"
#include "client/tools/calibrate/schedule.h"
#include "client/tools/support/daemon.h"

namespace kiln::tools::calibrate {

struct CampaignOptions {
  // No compile or measurement starts after this.
  absl::Time deadline = absl::InfiniteFuture();
  // Each problem is measured once its own kernels are compiled, rather than after all of them.
  bool overlap = false;
  // Each measurement gets a new process.
  bool isolate = false;
};

struct CampaignTotals {
  int64_t measured = 0;
  int64_t remaining = 0;
  absl::Duration waiting_for_compiles;
  absl::Duration measuring;
};

// Has the daemon compile the batches' candidates in parallel, then measures each in `process` and
// appends it to the record. A candidate's failure is recorded; the daemon's or the disk's is
// returned.
absl::StatusOr<CampaignTotals> RunCampaign(Daemon& daemon, const std::vector<Batch>& batches,
                                           const CampaignOptions& options,
                                           MeasuringProcess& process, RecordWriter& writer);

}  // namespace kiln::tools::calibrate
