#pragma once

#include <google/protobuf/message.h>

#include <nlohmann/json.hpp>

namespace kiln::v1 {

// Lets a message stand wherever a JSON value can. Every field goes under its name in the .proto
// file, but for `bytes` fields and unset messages. Unlike in protobuf's own mapping, 64-bit
// integers are numbers. NOLINTNEXTLINE(readability-identifier-naming): nlohmann looks for this
// name.
void to_json(nlohmann::ordered_json& object, const google::protobuf::Message& message);

}  // namespace kiln::v1

namespace kiln::tools {

using Json = nlohmann::ordered_json;

// Writes one document to standard output.
void PrintJson(const Json& document);

}  // namespace kiln::tools
