#pragma once

// Details of errors that share a status code, so that no client has to read a message. One travels
// as a gRPC trailer, and within the daemon and the command as an absl::Status payload of that name.
namespace kiln {

inline constexpr const char* kCauseTrailer = "kiln-cause";

// The compiler rejected the code, and the message holds its log.
inline constexpr const char* kCompileFailed = "compile-failed";

// gRPC answers a request that it cannot parse with INTERNAL and no message. One that a client of
// ours has serialised can be spoiled in only this way.
inline constexpr const char* kUnparsedRequest = "an argument is not valid UTF-8";

}  // namespace kiln
