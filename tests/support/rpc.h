#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "kiln/v1/admin.pb.h"
#include "kiln/v1/calibration.pb.h"
#include "kiln/v1/kernels.pb.h"

namespace grpc {
class Channel;
}

namespace kiln::testing {

// A dense FP8 GEMM. Each `n` has cubins of its own.
v1::RequestKey GemmKey(int64_t n, int64_t m = 16);

// One connection to a daemon, with a generous deadline on each call. Thread-safe.
class Rpc {
 public:
  explicit Rpc(const std::string& socket);
  // This one never connects again.
  explicit Rpc(UniqueFd connection);

  // Any unary call, such as "Admin/Stats" or "/grpc.health.v1.Health/Check", on serialized
  // messages.
  absl::StatusOr<std::string> CallRaw(const std::string& method, const std::string& request) const;

  template <typename Response>
  absl::StatusOr<Response> Call(const std::string& method,
                                const google::protobuf::Message& request) const {
    const absl::StatusOr<std::string> bytes = CallRaw(method, request.SerializeAsString());
    if (!bytes.ok()) return bytes.status();
    Response response;
    if (!response.ParseFromString(*bytes)) return absl::DataLossError("the reply does not parse");
    return response;
  }

  absl::StatusOr<v1::Artifact> Get(const v1::RequestKey& key,
                                   const v1::FetchOptions& options = {}) const;
  absl::StatusOr<v1::GetPlanResponse> Prewarm(const v1::RequestKey& key, int64_t first_m,
                                              int64_t last_m) const;
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::RequestKey& key) const;
  absl::StatusOr<v1::PinResponse> Pin(const std::string& source_key, bool pinned = true) const;
  absl::StatusOr<v1::GcResponse> EvictAll() const;
  absl::StatusOr<std::string> Export(const v1::ExportRequest& request = {}) const;
  absl::StatusOr<v1::ImportResponse> Import(const std::string& bundle, bool pin = false) const;
  // Throws if the call fails.
  v1::StatsResponse Stats() const;

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

 private:
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace kiln::testing
