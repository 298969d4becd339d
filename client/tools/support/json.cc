#include "client/tools/support/json.h"

#include <google/protobuf/descriptor.h>

#include <iostream>

namespace kiln::v1 {
namespace {

using google::protobuf::FieldDescriptor;
using nlohmann::ordered_json;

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
    case FieldDescriptor::CPPTYPE_MESSAGE: {
      ordered_json object;
      to_json(object, KILN_FIELD(Message));
      return object;
    }
  }
#undef KILN_FIELD
  return nullptr;
}

}  // namespace

void to_json(ordered_json& object, const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  object = ordered_json::object();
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
}

}  // namespace kiln::v1

namespace kiln::tools {

void PrintJson(const Json& document) {
  std::cout << document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
}

}  // namespace kiln::tools
