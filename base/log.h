#pragma once

#include <initializer_list>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

// Each event is one logfmt line on stderr. Values are quoted and escaped, so a client's text can
// neither forge a field or a line nor drive a terminal. A reader that stalls costs lines, not time.
namespace kiln::log {

enum class Level { kDebug, kInfo, kWarning, kError };

struct Field {
  absl::string_view name;
  absl::AlphaNum value;
};
using Fields = std::initializer_list<Field>;

// The default is kInfo.
void SetLevel(Level level);

// `event` and the fields' names are ours; only values may hold a client's text.
void Write(Level level, absl::string_view event, Fields fields);

inline void Debug(absl::string_view event, Fields fields) { Write(Level::kDebug, event, fields); }
inline void Info(absl::string_view event, Fields fields) { Write(Level::kInfo, event, fields); }
inline void Warning(absl::string_view event, Fields fields) {
  Write(Level::kWarning, event, fields);
}
inline void Error(absl::string_view event, Fields fields) { Write(Level::kError, event, fields); }

}  // namespace kiln::log
