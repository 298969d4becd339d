#pragma once

#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/build/tiers.h"
#include "daemon/compiler/compiler.h"
#include "daemon/frontends/replayer.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::daemon {

// These are the calls of the Admin service that concern what the daemon keeps. It is thread-safe.
class Administration {
 public:
  // An import is spooled to a nameless file in `spool_directory`.
  Administration(Tiers& tiers, compiler::Compiler& compiler, Replayers replayers,
                 std::string spool_directory)
      : tiers_(tiers),
        compiler_(compiler),
        replayers_(std::move(replayers)),
        spool_directory_(std::move(spool_directory)) {}

  absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request, const Caller& caller);
  absl::StatusOr<v1::VerifyResponse> Verify();
  absl::StatusOr<v1::GcResponse> Gc(const v1::GcRequest& request);
  absl::StatusOr<v1::PinResponse> Pin(const v1::PinRequest& request);
  absl::StatusOr<v1::HistoryResponse> History(const Caller& caller);
  absl::StatusOr<v1::ReplayResponse> Replay(const v1::ReplayRequest& request, const Caller& caller);

  // `write` and `read` return false at the end of their stream.
  absl::Status Export(const v1::ExportRequest& request,
                      absl::FunctionRef<bool(const v1::ExportResponse&)> write,
                      const Caller& caller = {});
  absl::StatusOr<v1::ImportResponse> Import(absl::FunctionRef<bool(v1::ImportRequest*)> read);

 private:
  Tiers& tiers_;
  compiler::Compiler& compiler_;
  const Replayers replayers_;
  const std::string spool_directory_;
};

}  // namespace kiln::daemon
