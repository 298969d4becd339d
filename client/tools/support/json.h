#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>
#include <vector>

namespace google::protobuf {
class Message;
}

namespace kiln::tools {

// This immutable value for `--json` keeps nlohmann's large header out of every command:
//   PrintJson(Json::Object({{"entries", 3}, {"key", response.key()}}));
class Json {
 public:
  using Member = std::pair<std::string, Json>;

  // NOLINTBEGIN(google-explicit-constructor): values convert as they do in JSON.
  Json(std::nullptr_t);
  Json(bool value);
  Json(int64_t value);
  template <std::integral T>
  Json(T value) : Json(static_cast<int64_t>(value)) {}
  Json(double value);
  Json(const char* text) : Json(std::string(text)) {}
  Json(const std::string& text);
  Json(const std::vector<Json>& elements);
  // Gives every field under its name in the .proto file, but for `bytes` fields and unset messages.
  // Unlike in protobuf's own mapping, 64-bit integers are numbers.
  Json(const google::protobuf::Message& message);
  // NOLINTEND(google-explicit-constructor)

  static Json Object(const std::vector<Member>& members);

  template <typename Range>
  static Json Array(const Range& range) {
    return std::vector<Json>(range.begin(), range.end());
  }

  // Returns this object with more members.
  Json With(const std::vector<Member>& members) const;

  std::string Dump() const;

 private:
  using Value = std::shared_ptr<const nlohmann::ordered_json>;
  explicit Json(Value value) : value_(std::move(value)) {}

  Value value_;
};

// Writes one document to standard output.
void PrintJson(const Json& document);

}  // namespace kiln::tools
