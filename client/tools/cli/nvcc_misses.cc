#include "client/tools/cli/nvcc_misses.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/shims/shadow.h"
#include "client/shims/stand_in.h"
#include "client/tools/cli/nvcc_records.h"
#include "client/tools/support/text.h"
#include "proto/shadow_toolkit.h"

namespace kiln::tools::cli {
namespace {

using nvcc::Words;

// Returns the parts of `key` that `other` lacks.
Words Lacking(const Words& key, const Words& other) {
  Words lacking;
  std::ranges::copy_if(key, std::back_inserter(lacking), [&](const std::string& part) {
    return std::ranges::find(other, part) == other.end();
  });
  return lacking;
}

// A digest means nothing to a reader, so for those only the part's name is given.
Words DescribeChanges(const Words& key, const Words& earlier) {
  std::set<std::string> changes;
  const auto describe = [&](const Words& parts, const char* verb) {
    for (const std::string& part : parts) {
      const std::string name = part.substr(0, part.find(':'));
      const bool is_listed = name == "option" || name == "variable" || name == "pre-include";
      changes.insert(is_listed ? absl::StrCat(part.substr(name.size() + 2), verb)
                               : absl::StrCat("the ", name, " differs"));
    }
  };
  describe(Lacking(key, earlier), " is new");
  describe(Lacking(earlier, key), " is gone");
  return {changes.begin(), changes.end()};
}

// Compares a key with the nearest of the earlier commands that had a source of the same name.
std::string WhyNoEntry(const std::string& source_name, const Words& key,
                       std::span<const RecordedCommand> earlier) {
  // The nearest is nearly always recent, and every DeepGEMM kernel has the same name.
  constexpr int kMaxCompared = 64;
  std::optional<Words> nearest;
  int compared = 0;
  for (const RecordedCommand& command : earlier) {
    if (command.record.source_name() != source_name) continue;
    const Words other(command.record.key_parts().begin(), command.record.key_parts().end());
    if (other == key && command.is_imported) continue;  // It may be this very compile's export.
    if (other == key) return "its result was evicted, or not kept";
    if (++compared > kMaxCompared) continue;
    Words changes = DescribeChanges(key, other);
    if (changes.empty()) changes = {"the order of the options differs"};
    if (!nearest || changes.size() < nearest->size()) nearest = std::move(changes);
  }
  return nearest ? absl::StrJoin(*nearest, "; ") : "this scope had compiled no source of its name";
}

// The command may name its nvcc, or the shadow's, or leave the choice to `kiln exec`.
absl::StatusOr<std::string> RealNvcc(const std::string& named) {
  if (named == "nvcc") {
    KILN_ASSIGN_OR_RETURN(const std::string toolkit, nvcc::FindToolkit());
    if (!nvcc::PathHasAnotherNvcc(toolkit)) return toolkit + "/bin/nvcc";
    return absl::InvalidArgumentError(
        absl::StrCat("the nvcc on PATH is not that of ", toolkit,
                     ", so `kiln exec` leaves it alone: name one by its path"));
  }
  if (!named.ends_with("/nvcc")) {
    return absl::InvalidArgumentError("the command after -- must start with nvcc");
  }
  const std::string toolkit = std::filesystem::path(named).parent_path().parent_path();
  return Unshadowed(toolkit) == toolkit ? named : Unshadowed(toolkit) + "/bin/nvcc";
}

void ReportVerdict(const Context& context, const char* verdict, const std::string& cause,
                   const std::string& source_key = "", const Words& key = {}) {
  Words hashed;
  for (const std::string& part : key) hashed.push_back(Printable(part));
  if (context.json) {
    return PrintJson(Json::object({{"verdict", verdict},
                                   {"cause", Printable(cause)},
                                   {"source_key", source_key},
                                   {"hashed", hashed}}));
  }
  std::vector<Row> fields = {{"verdict", verdict}};
  if (!cause.empty()) fields.push_back({"because", cause});
  if (!source_key.empty()) fields.push_back({"source key", source_key});
  for (const std::string& part : hashed) fields.push_back({"hashed", part});
  PrintFields(fields);
}

}  // namespace

absl::Status ExplainNvccCommand(const Context& context) {
  const Words& words = context.command_line;
  KILN_ASSIGN_OR_RETURN(const std::string real_nvcc, RealNvcc(words.front()));
  const auto compilation = [&]() -> absl::StatusOr<nvcc::Compilation> {
    KILN_ASSIGN_OR_RETURN(auto arguments, nvcc::Arguments::Parse({words.begin() + 1, words.end()}));
    return nvcc::Compilation::Prepare(real_nvcc, std::move(arguments));
  }();
  if (!compilation.ok()) {
    ReportVerdict(context, "not cached", std::string(compilation.status().message()));
    return absl::OkStatus();
  }

  KILN_ASSIGN_OR_RETURN(const std::vector<RecordedCommand> earlier, FetchRecords(context.daemon));
  commands::Command command = compilation->ToCommand();
  command.look_only = true;
  commands::Session session(command, context.daemon.endpoint());
  Words refusals;
  const bool hit = nvcc::AwaitResult(session, compilation->folders, refusals).has_value();
  if (!session.trouble().empty()) return absl::UnavailableError(session.trouble());
  if (refusals.empty()) {
    refusals.push_back(WhyNoEntry(compilation->SourceName(), command.key_parts, earlier));
  }
  ReportVerdict(context, hit ? "hit" : "miss", hit ? "" : refusals.front(), session.source_key(),
                command.key_parts);
  return absl::OkStatus();
}

absl::Status ExplainPastMisses(const Context& context) {
  constexpr size_t kKeyDigits = 12;
  KILN_ASSIGN_OR_RETURN(const std::vector<RecordedCommand> commands, FetchRecords(context.daemon));
  std::vector<Json> misses;
  std::vector<Row> rows;
  for (size_t i = 0; i < commands.size(); ++i) {
    const auto& [record, source_key, is_imported] = commands[i];
    if (is_imported) continue;
    const int64_t built = record.built_unix_microseconds() / 1'000'000;
    const std::string cause =
        !record.refusal().empty()
            ? record.refusal()
            : WhyNoEntry(record.source_name(),
                         {record.key_parts().begin(), record.key_parts().end()},
                         std::span(commands).subspan(i + 1));
    misses.push_back(Json::object({{"source_key", source_key},
                                   {"source", Printable(record.source_name())},
                                   {"built_unix_seconds", built},
                                   {"cause", Printable(cause)}}));
    rows.push_back(
        {source_key.substr(0, kKeyDigits), FormatDate(built), record.source_name(), cause});
  }
  context.json ? PrintJson(Json::object({{"misses", misses}}))
               : PrintTable({"key", "compiled", "source", "because"}, rows);
  return absl::OkStatus();
}

}  // namespace kiln::tools::cli
