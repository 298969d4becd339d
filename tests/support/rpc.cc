#include "tests/support/rpc.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>

#include <chrono>
#include <stdexcept>
#include <vector>

#include "base/status_macros.h"
#include "kiln/v1/admin.grpc.pb.h"

namespace kiln::testing {
namespace {

struct PatientContext : grpc::ClientContext {
  PatientContext() { set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(5)); }
};

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace

v1::RequestKey GemmKey(int64_t n, int64_t m) {
  v1::RequestKey key;
  key.mutable_shape()->set_m(m);
  key.mutable_shape()->set_n(n);
  key.mutable_shape()->set_k(256);
  return key;
}

Rpc::Rpc(const std::string& socket) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 100);
  arguments.SetMaxReceiveMessageSize(-1);
  channel_ =
      grpc::CreateCustomChannel("unix:" + socket, grpc::InsecureChannelCredentials(), arguments);
}

Rpc::Rpc(UniqueFd connection)
    : channel_(grpc::CreateInsecureChannelFromFd("kilnd", connection.release())) {}

absl::StatusOr<std::string> Rpc::CallRaw(const std::string& method,
                                         const std::string& request) const {
  PatientContext context;
  const std::string path = method.starts_with('/') ? method : "/kiln.v1." + method;
  const grpc::Slice request_slice(request);
  grpc::CompletionQueue queue;
  grpc::ByteBuffer reply;
  grpc::Status status;
  const auto call = grpc::GenericStub(channel_).PrepareUnaryCall(
      &context, path, grpc::ByteBuffer(&request_slice, 1), &queue);
  call->StartCall();
  call->Finish(&reply, &status, &status);
  void* tag = nullptr;
  bool finished = false;
  queue.Next(&tag, &finished);
  KILN_RETURN_IF_ERROR(FromGrpc(status));
  grpc::Slice bytes;
  KILN_RETURN_IF_ERROR(FromGrpc(reply.DumpToSingleSlice(&bytes)));
  return std::string(reinterpret_cast<const char*>(bytes.begin()), bytes.size());
}

absl::StatusOr<v1::Artifact> Rpc::Get(const v1::RequestKey& key,
                                      const v1::FetchOptions& options) const {
  v1::GetKernelRequest request;
  *request.mutable_key() = key;
  *request.mutable_options() = options;
  KILN_ASSIGN_OR_RETURN(auto response, Call<v1::GetKernelResponse>("Kernels/GetKernel", request));
  return std::move(*response.mutable_artifact());
}

absl::StatusOr<v1::GetPlanResponse> Rpc::Prewarm(const v1::RequestKey& key, int64_t first_m,
                                                 int64_t last_m) const {
  v1::GetPlanRequest request;
  *request.mutable_key() = key;
  request.mutable_range()->set_first(first_m);
  request.mutable_range()->set_last(last_m);
  request.set_compile(true);
  request.mutable_options()->set_prewarm(true);
  request.mutable_options()->set_omit_cubins(true);
  return Call<v1::GetPlanResponse>("Kernels/GetPlan", request);
}

absl::StatusOr<v1::ExplainResponse> Rpc::Explain(const v1::RequestKey& key) const {
  v1::ExplainRequest request;
  *request.mutable_key() = key;
  return Call<v1::ExplainResponse>("Kernels/Explain", request);
}

absl::StatusOr<v1::PinResponse> Rpc::Pin(const std::string& source_key, bool pinned) const {
  v1::PinRequest request;
  request.add_source_keys(source_key);
  request.set_unpin(!pinned);
  return Call<v1::PinResponse>("Admin/Pin", request);
}

absl::StatusOr<v1::GcResponse> Rpc::EvictAll() const {
  v1::GcRequest request;
  request.set_all(true);
  return Call<v1::GcResponse>("Admin/Gc", request);
}

absl::StatusOr<std::string> Rpc::Export(const v1::ExportRequest& request) const {
  PatientContext context;
  const auto stream = v1::Admin::NewStub(channel_)->Export(&context, request);
  std::string bundle;
  for (v1::ExportResponse message; stream->Read(&message);) bundle += message.chunk();
  KILN_RETURN_IF_ERROR(FromGrpc(stream->Finish()));
  return bundle;
}

absl::StatusOr<v1::ImportResponse> Rpc::Import(const std::string& bundle, bool pin) const {
  constexpr size_t kChunkBytes = 4096;
  PatientContext context;
  v1::ImportResponse response;
  const auto stream = v1::Admin::NewStub(channel_)->Import(&context, &response);
  v1::ImportRequest message;
  message.set_pin(pin);
  for (size_t sent = 0; sent < bundle.size(); sent += kChunkBytes) {
    message.set_chunk(bundle.substr(sent, kChunkBytes));
    if (!stream->Write(message)) break;
  }
  stream->WritesDone();
  KILN_RETURN_IF_ERROR(FromGrpc(stream->Finish()));
  return response;
}

v1::StatsResponse Rpc::Stats() const {
  const auto stats = Call<v1::StatsResponse>("Admin/Stats", v1::StatsRequest());
  if (!stats.ok()) throw std::runtime_error(stats.status().ToString());
  return *stats;
}

}  // namespace kiln::testing
