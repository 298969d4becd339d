#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

// A percent sign that starts no escape stands for itself.
inline std::string PercentDecode(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    uint8_t byte = 0;
    const bool escape = text.size() >= 3 && text[0] == '%' &&
                        std::from_chars(&text[1], text.data() + 3, byte, 16).ptr == text.data() + 3;
    decoded += escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escape ? 3 : 1);
  }
  return decoded;
}

}  // namespace kiln
