#include "daemon/build/tiers.h"

#include <limits>

#include "absl/cleanup/cleanup.h"
#include "base/status_macros.h"

namespace kiln::daemon {

absl::StatusOr<v1::GcResponse> Tiers::Gc(const v1::GcRequest& request,
                                         const std::string& open_kind) {
  database.ReleaseReserve();
  const absl::Cleanup hold_again = [this] { database.HoldReserve(); };
  Flush();
  KILN_ASSIGN_OR_RETURN(v1::GcResponse response, store.Gc(request));
  if (request.all() || request.unused_seconds() > 0) {
    const int64_t before_us =
        request.all() ? std::numeric_limits<int64_t>::max() : cache::UnusedBeforeUs(request);
    KILN_ASSIGN_OR_RETURN(const int64_t erased, history.EraseSources(open_kind, before_us));
    KILN_RETURN_IF_ERROR(store.EraseSources(before_us));
    KILN_ASSIGN_OR_RETURN(const cache::Store::Totals totals, store.GetTotals());
    response.set_erased_sources(erased);
    response.set_bytes(totals.bytes);
  }
  if (request.all()) KILN_RETURN_IF_ERROR(database.Scrub());
  // Until now, both files hold the pages as they were.
  KILN_RETURN_IF_ERROR(database.Checkpoint());
  return response;
}

}  // namespace kiln::daemon
