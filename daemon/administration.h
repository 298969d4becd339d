#pragma once

#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/replayer.h"
#include "daemon/tiers.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::daemon {

// The calls of the Admin service that are more than one call of the store. Thread-safe.
class Administration {
 public:
  // An import is spooled to a nameless file in `spool_directory`.
  Administration(Tiers& tiers, Replayers replayers, std::string spool_directory)
      : tiers_(tiers),
        replayers_(std::move(replayers)),
        spool_directory_(std::move(spool_directory)) {}

  absl::StatusOr<v1::VerifyResponse> Verify();
  absl::StatusOr<v1::PinResponse> Pin(const v1::PinRequest& request);
  absl::StatusOr<v1::HistoryResponse> History();
  absl::StatusOr<v1::ReplayResponse> Replay(const v1::ReplayRequest& request, const Caller& caller);

  // `write` and `read` return false at the end of their stream.
  absl::Status Export(const v1::ExportRequest& request,
                      absl::FunctionRef<bool(const v1::ExportResponse&)> write);
  absl::StatusOr<v1::ImportResponse> Import(absl::FunctionRef<bool(v1::ImportRequest*)> read);

 private:
  Tiers& tiers_;
  const Replayers replayers_;
  const std::string spool_directory_;
};

}  // namespace kiln::daemon
