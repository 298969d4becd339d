#include "tests/support/stalled_client.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/unix_socket.h"
#include "kiln/v1/kernels.pb.h"

// gRPC's own client always reads, so this one writes HTTP/2 itself.
namespace kiln::testing {
namespace {

enum FrameType : char { kData = 0, kHeaders = 1, kReset = 3, kSettings = 4, kWindowUpdate = 8 };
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

std::string Preface() {
  return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + Frame(kSettings, kNoFlag, 0, "");
}

UniqueFd ConnectAndSend(const std::string& socket, const std::string& bytes) {
  UniqueFd connection;
  ConnectUnixSocket(socket, connection);
  fcntl(connection.get(), F_SETFL, 0);  // One send() then takes it all.
  send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return connection;
}

// Returns 0 at the end of the stream.
size_t ReadBigEndian(const UniqueFd& connection, size_t bytes) {
  size_t number = 0;
  for (uint8_t byte = 0; bytes-- > 0 && read(connection.get(), &byte, 1) == 1;) {
    number = number << 8 | byte;
  }
  return number;
}

}  // namespace

StalledClient::StalledClient(const std::string& socket, const v1::RequestKey& key, int calls,
                             int window_bytes) {
  v1::GetKernelRequest request;
  *request.mutable_key() = key;
  const std::string message =
      '\0' + BigEndian(request.ByteSizeLong()) + request.SerializeAsString();
  const std::string headers = GetKernelHeaders();
  std::string bytes = Preface() + Frame(kWindowUpdate, kNoFlag, 0, BigEndian(window_bytes));
  for (int stream = 1; stream < 2 * calls; stream += 2) {
    absl::StrAppend(&bytes, Frame(kHeaders, kEndHeaders, stream, headers),
                    Frame(kData, kEndStream, stream, message));
  }
  connection_ = ConnectAndSend(socket, bytes);
}

bool StalledClient::CutOff() const {
  pollfd closed = {.fd = connection_.get(), .events = POLLRDHUP};
  return poll(&closed, 1, 0) > 0;
}

size_t SendPartOfARequest(const std::string& socket, size_t bytes) {
  constexpr size_t kPieceBytes = 16384;
  const UniqueFd connection =
      ConnectAndSend(socket, Preface() + Frame(kHeaders, kEndHeaders, 1, GetKernelHeaders()) +
                                 Frame(kData, kNoFlag, 1, '\0' + BigEndian(1 << 30)));
  const std::string piece = Frame(kData, kNoFlag, 1, std::string(kPieceBytes, '\0'));
  // Flow control gives the connection and the stream a window each. The stream's starts at 4 MiB.
  std::array<size_t, 2> windows = {65535 - 5, (4 << 20) - 5};
  size_t sent = 0;
  while (sent < bytes) {
    if (sent + kPieceBytes <= std::ranges::min(windows)) {
      if (send(connection.get(), piece.data(), piece.size(), MSG_NOSIGNAL) < 0) break;
      sent += kPieceBytes;
      continue;
    }
    const size_t length = ReadBigEndian(connection, 3);
    const size_t type = ReadBigEndian(connection, 2) >> 8;
    const size_t stream = ReadBigEndian(connection, 4);
    const size_t payload = ReadBigEndian(connection, length);
    if (type == kReset || type == kData) break;  // The end of the stream reads as data.
    if (type == kWindowUpdate) windows.at(stream) += payload;
  }
  return sent;
}

}  // namespace kiln::testing
