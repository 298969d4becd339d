// Whatever a server sends must be safe to read.

#include "client/lib/grpc_call.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  constexpr size_t kPieceBytes = 23;  // Odd, so that frames and their headers get split.
  kiln::client::GrpcCall call("/service/Method", "request", std::chrono::seconds(1));
  const std::string_view input(data, size);
  for (size_t at = 0; at < size && !call.reply(); at += kPieceBytes) {
    call.TakeOutput();
    call.Feed(input.substr(at, kPieceBytes));
  }
  return 0;
}
