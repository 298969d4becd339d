#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <memory>

#include "absl/strings/escaping.h"

namespace kiln::log {
namespace {

constexpr size_t kMaxValueBytes = 1000;

spdlog::level::level_enum ToSpdlog(Level level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels[static_cast<size_t>(level)];
}

spdlog::logger& Logger() {
  static spdlog::logger* const logger = [] {
    auto* made = new spdlog::logger("kiln", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("time=%Y-%m-%dT%H:%M:%S.%eZ level=%l %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  return *logger;
}

}  // namespace

void SetLevel(Level level) { Logger().set_level(ToSpdlog(level)); }

void Write(Level level, absl::string_view event, Fields fields) {
  if (!Logger().should_log(ToSpdlog(level))) return;
  std::string line = absl::StrCat("event=", event);
  for (const Field& field : fields) {
    const std::string text = absl::CEscape(field.value.Piece().substr(0, kMaxValueBytes));
    const bool bare = !text.empty() && text.find_first_of(" =\\") == std::string::npos;
    const char* quote = bare ? "" : "\"";
    absl::StrAppend(&line, " ", field.name, "=", quote, text, quote);
  }
  Logger().log(ToSpdlog(level), spdlog::string_view_t(line));
}

}  // namespace kiln::log
