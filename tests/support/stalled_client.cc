#include "tests/support/stalled_client.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>

#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/unix_socket.h"
#include "kiln/v1/kernels.pb.h"

// gRPC's own client always reads, so this one writes HTTP/2 itself.
namespace kiln::testing {
namespace {

enum FrameType : char { kData = 0, kHeaders = 1, kSettings = 4 };
enum FrameFlag : char { kNoFlag = 0, kEndStream = 1, kEndHeaders = 4 };

std::string BigEndian(size_t number) {
  const uint32_t bytes = htonl(number);
  return {reinterpret_cast<const char*>(&bytes), sizeof bytes};
}

std::string Frame(FrameType type, FrameFlag flag, int stream, const std::string& payload) {
  return absl::StrCat(BigEndian(payload.size()).substr(1), std::string{type, flag},
                      BigEndian(stream), payload);
}

// Each is an HPACK literal that is not indexed.
std::string GetKernelHeaders() {
  std::string block;
  for (const auto& [name, value] : {std::pair<std::string, std::string>(":method", "POST"),
                                    {":scheme", "http"},
                                    {":authority", "localhost"},
                                    {":path", "/kiln.v1.Kernels/GetKernel"},
                                    {"te", "trailers"},
                                    {"content-type", "application/grpc"}}) {
    absl::StrAppend(&block, BigEndian(name.size()).substr(2), name,
                    BigEndian(value.size()).substr(3), value);
  }
  return block;
}

}  // namespace

StalledClient::StalledClient(const std::string& socket, const v1::RequestKey& key, int calls) {
  v1::GetKernelRequest request;
  *request.mutable_key() = key;
  const std::string message =
      '\0' + BigEndian(request.ByteSizeLong()) + request.SerializeAsString();
  const std::string headers = GetKernelHeaders();
  std::string bytes = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + Frame(kSettings, kNoFlag, 0, "");
  for (int stream = 1; stream < 2 * calls; stream += 2) {
    absl::StrAppend(&bytes, Frame(kHeaders, kEndHeaders, stream, headers),
                    Frame(kData, kEndStream, stream, message));
  }
  ConnectUnixSocket(socket, connection_);
  fcntl(connection_.get(), F_SETFL, 0);  // So that one send() takes it all.
  send(connection_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

bool StalledClient::CutOff() const {
  pollfd closed = {.fd = connection_.get(), .events = POLLRDHUP};
  return poll(&closed, 1, 0) > 0;
}

}  // namespace kiln::testing
