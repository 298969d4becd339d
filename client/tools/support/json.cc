#include "client/tools/support/json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <iostream>
#include <nlohmann/json.hpp>

namespace kiln::tools {
namespace {

using google::protobuf::FieldDescriptor;
using nlohmann::ordered_json;

std::shared_ptr<const ordered_json> Share(ordered_json value) {
  return std::make_shared<const ordered_json>(std::move(value));
}

ordered_json MessageToJson(const google::protobuf::Message& message);

// `index` is ignored unless the field is repeated.
ordered_json FieldToJson(const google::protobuf::Message& message, const FieldDescriptor* field,
                         int index) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
#define KILN_FIELD(Type)                                                      \
  (field->is_repeated() ? reflection.GetRepeated##Type(message, field, index) \
                        : reflection.Get##Type(message, field))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return KILN_FIELD(Int32);
    case FieldDescriptor::CPPTYPE_INT64:
      return KILN_FIELD(Int64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return KILN_FIELD(UInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return KILN_FIELD(UInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return KILN_FIELD(Double);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return KILN_FIELD(Float);
    case FieldDescriptor::CPPTYPE_BOOL:
      return KILN_FIELD(Bool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return KILN_FIELD(Enum)->name();
    case FieldDescriptor::CPPTYPE_STRING:
      return KILN_FIELD(String);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return MessageToJson(KILN_FIELD(Message));
  }
#undef KILN_FIELD
  return nullptr;
}

ordered_json MessageToJson(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  ordered_json object = ordered_json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->type() == FieldDescriptor::TYPE_BYTES) continue;
    if (field->is_repeated()) {
      ordered_json& array = object[field->name()] = ordered_json::array();
      for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
        array.push_back(FieldToJson(message, field, index));
      }
    } else if (!field->has_presence() || reflection.HasField(message, field)) {
      object[field->name()] = FieldToJson(message, field, 0);
    }
  }
  return object;
}

}  // namespace

Json::Json(std::nullptr_t) : value_(Share(nullptr)) {}
Json::Json(bool value) : value_(Share(value)) {}
Json::Json(int64_t value) : value_(Share(value)) {}
Json::Json(double value) : value_(Share(value)) {}
Json::Json(const std::string& text) : value_(Share(text)) {}
Json::Json(const google::protobuf::Message& message) : value_(Share(MessageToJson(message))) {}

Json::Json(const std::vector<Json>& elements) {
  ordered_json array = ordered_json::array();
  for (const Json& element : elements) array.push_back(*element.value_);
  value_ = Share(std::move(array));
}

Json Json::Object(const std::vector<Member>& members) {
  return Json(Share(ordered_json::object())).With(members);
}

Json Json::With(const std::vector<Member>& members) const {
  ordered_json object = *value_;
  for (const auto& [name, value] : members) object[name] = *value.value_;
  return Json(Share(std::move(object)));
}

std::string Json::Dump() const {
  return value_->dump(2, ' ', /*ensure_ascii=*/true, ordered_json::error_handler_t::replace);
}

void PrintJson(const Json& document) { std::cout << document.Dump() << '\n'; }

}  // namespace kiln::tools
