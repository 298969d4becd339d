#include "absl/strings/str_cat.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

void PrintStats(const v1::StatsResponse& s) {
  std::vector<Row> fields = {
      {"daemon", absl::StrCat("kilnd ", s.version(), ", pid ", s.pid(), ", up ",
                              absl::FormatDuration(absl::Seconds(s.uptime_seconds())), ", ",
                              s.ready() ? "ready" : "not ready")},
      {"workers", absl::StrCat(s.workers(), ", with ", s.running_compiles(), " compiling and ",
                               s.queue_depth(), " queued")},
      {"entries", absl::StrCat(s.entries(), " (", s.pinned_entries(), " pinned, and ",
                               s.bundle_entries(), " in mounted bundles)")},
      {"size", absl::StrCat(FormatBytes(s.bytes()), " of ", FormatBytes(s.max_bytes()), " (",
                            FormatBytes(s.disk_bytes()), " on disk)")},
      {"hits", absl::StrCat(s.hits(), " (", s.bundle_hits(), " from bundles)")},
      {"misses", absl::StrCat(s.misses(), " (", s.launch_path_misses(), " held up a launch, ",
                              s.remote_hits(), " filled by the fleet cache)")},
      {"compiles", absl::StrCat(s.compiles(), " in ",
                                FormatSeconds(static_cast<double>(s.compile_microseconds()) / 1e6),
                                " (", s.pch_hits(), " with a PCH)")},
  };
  if (s.commands() + s.command_hits() + s.running_commands() > 0) {
    fields.push_back({"other JITs", absl::StrCat(s.commands(), " compiled and ", s.command_hits(),
                                                 " from the cache, which saved ", s.seconds_saved(),
                                                 " s (", s.running_commands(), " compiling and ",
                                                 s.queued_commands(), " queued)")});
  }
  for (const auto& [name, count] : {std::pair{"failed compiles", s.compile_failures()},
                                    {"unprepared launches", s.launch_path_requests()},
                                    {"refusals", s.refusals()},
                                    {"evictions", s.evictions()},
                                    {"repairs", s.repairs()},
                                    {"store errors", s.store_errors()},
                                    {"fleet cache errors", s.remote_errors()},
                                    {"rejected fleet entries", s.remote_rejections()}}) {
    if (count > 0) fields.push_back({name, absl::StrCat(count)});
  }
  for (const auto& count : s.calls()) {
    const bool served = count.reason().empty();
    fields.push_back({served ? "served" : "forwarded",
                      absl::StrCat(count.function(), ": ", count.calls(),
                                   served ? "" : absl::StrCat(" (", count.reason(), ")"))});
  }
  for (const std::string& problem : s.problems()) fields.push_back({"problem", problem});
  PrintFields(fields);
}

class StatsCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_flag("--ready", require_ready_, "Exit with 1 unless the daemon is ready");
  }

  absl::Status Run(const Context& context) override {
    KILN_ASSIGN_OR_RETURN(const auto stats,
                          context.daemon.Call<v1::StatsResponse>(v1::StatsRequest()));
    context.json ? PrintJson(stats) : PrintStats(stats);
    if (require_ready_ && !stats.ready()) {
      return absl::FailedPreconditionError("the daemon is not ready: it cannot compile a miss");
    }
    return absl::OkStatus();
  }

 private:
  bool require_ready_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeStatsCommand() { return std::make_unique<StatsCommand>(); }

}  // namespace kiln::tools::cli
