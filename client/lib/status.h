#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "kiln/kiln.h"

namespace kiln::client {

// The library lives in other people's processes, which bring their own Abseil. So it has its own
// status, which allocates nothing on success.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(kiln_status code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == KILN_OK; }
  kiln_status code() const { return code_; }
  const std::string& message() const { return message_; }

 private:
  kiln_status code_ = KILN_OK;
  std::string message_;
};

template <typename Piece>
void AppendPiece(std::string& text, const Piece& piece) {
  if constexpr (std::is_arithmetic_v<Piece> || std::is_enum_v<Piece>) {
    text += std::to_string(piece);
  } else {
    text += piece;
  }
}

// Joins strings and numbers.
template <typename... Pieces>
std::string Concat(const Pieces&... pieces) {
  std::string text;
  (AppendPiece(text, pieces), ...);
  return text;
}

template <typename... Pieces>
[[gnu::cold, gnu::noinline]] Status Error(kiln_status code, const Pieces&... pieces) {
  return {code, Concat(pieces...)};
}

}  // namespace kiln::client

#define KILN_TRY(expression)                               \
  do {                                                     \
    ::kiln::client::Status kiln_try_status = (expression); \
    if (!kiln_try_status.ok()) return kiln_try_status;     \
  } while (false)
