#include "base/log.h"

#include <spdlog/logger.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "absl/strings/escaping.h"
#include "base/log_sink.h"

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
    auto* made = new spdlog::logger("kiln", std::make_shared<StderrSink>());
    made->set_pattern("time=%Y-%m-%dT%H:%M:%S.%eZ level=%l %v", spdlog::pattern_time_type::utc);
    std::atexit([] { Logger().flush(); });
    return made;
  }();
  return *logger;
}

}  // namespace

void SetLevel(Level level) { Logger().set_level(ToSpdlog(level)); }

void Write(Level level, absl::string_view event, Fields fields) {
  if (!Logger().should_log(ToSpdlog(level))) return;
  auto& sink = static_cast<StderrSink&>(*Logger().sinks().front());
  if (const int64_t dropped = sink.TakeDropped(); dropped > 0) {
    Logger().error("event=log_lines_dropped count={}", dropped);
  }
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
