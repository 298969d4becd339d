#pragma once

#include <protobuf-c/protobuf-c.h>

#include <memory>
#include <string>
#include <string_view>

namespace kiln::client {

struct FreeMessage {
  void operator()(void* message) const {
    protobuf_c_message_free_unpacked(static_cast<ProtobufCMessage*>(message), nullptr);
  }
};

// Owns an unpacked protobuf-c message.
template <typename Message>
using Unpacked = std::unique_ptr<Message, FreeMessage>;

// Null if `bytes` are not such a message.
template <typename Message>
Unpacked<Message> Unpack(const ProtobufCMessageDescriptor& descriptor, std::string_view bytes) {
  return Unpacked<Message>(reinterpret_cast<Message*>(protobuf_c_message_unpack(
      &descriptor, nullptr, bytes.size(), reinterpret_cast<const uint8_t*>(bytes.data()))));
}

inline std::string Pack(const ProtobufCMessage& message) {
  std::string bytes(protobuf_c_message_get_packed_size(&message), '\0');
  protobuf_c_message_pack(&message, reinterpret_cast<uint8_t*>(bytes.data()));
  return bytes;
}

// protobuf-c's string fields are not const, though packing only reads them.
inline char* Field(const char* text) { return const_cast<char*>(text != nullptr ? text : ""); }

}  // namespace kiln::client
