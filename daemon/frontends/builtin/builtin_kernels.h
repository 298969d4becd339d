#pragma once

#include "absl/status/statusor.h"
#include "daemon/build/provider.h"
#include "daemon/frontends/builtin/planner.h"
#include "daemon/frontends/replayer.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::daemon {

// These are the calls of the Kernels service. It is thread-safe.
class BuiltinKernels : public Replayer {
 public:
  // Its history entries hold a v1::RequestKey.
  static constexpr const char* kHistoryKind = "kernels";

  BuiltinKernels(Planner& planner, Provider& provider, cache::History& history)
      : planner_(planner), provider_(provider), history_(history) {}

  static v1::ListFamiliesResponse ListFamilies();
  static absl::StatusOr<v1::OpenResponse> Open(const v1::OpenRequest& request);
  absl::StatusOr<v1::GetKernelResponse> GetKernel(const v1::GetKernelRequest& request,
                                                  const Caller& caller);
  absl::StatusOr<v1::GetPlanResponse> GetPlan(const v1::GetPlanRequest& request,
                                              const Caller& caller);
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request);

  absl::StatusOr<std::vector<v1::Artifact>> Replay(const cache::History::Entry& entry,
                                                   const Caller& caller) override;

 private:
  // Call it only for a request that was served: one that cannot be would fail every replay.
  void Record(const Resolution& resolution, int64_t first_m, int64_t last_m,
              const v1::FetchOptions& options, const Caller& caller);

  Planner& planner_;
  Provider& provider_;
  cache::History& history_;
};

}  // namespace kiln::daemon
