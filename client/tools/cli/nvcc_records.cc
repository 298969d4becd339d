#include "client/tools/cli/nvcc_records.h"

#include <sys/wait.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/spawner.h"
#include "client/commands/scope.h"
#include "client/commands/tally.h"
#include "client/shims/nvrtc.h"
#include "client/shims/shadow.h"
#include "client/tools/support/text.h"

namespace kiln::tools::cli {
namespace {

// env(1) takes what to unset before what to set.
std::vector<std::string> EnvCommand(const std::vector<std::string>& variables) {
  std::vector<std::string> command = {"env"};
  for (const std::string& variable : variables) {
    if (absl::StrContains(variable, '=')) {
      command.push_back(variable);
    } else {
      command.insert(command.begin() + 1, "-u" + variable);
    }
  }
  return command;
}

std::string FirstError(const std::string& log) {
  constexpr size_t kShownBytes = 400;
  const size_t error = log.find("error");
  const size_t start = error == std::string::npos ? 0 : log.rfind('\n', error) + 1;
  return Printable(log.substr(start, std::min(log.find('\n', start) - start, kShownBytes)));
}

}  // namespace

absl::StatusOr<v1::Scope> OwnScope(const Daemon& daemon) {
  const commands::ScopeSecret secret = commands::FindScopeSecret(daemon.is_private());
  if (!secret.problem.empty()) {
    return secret.across_users ? absl::InvalidArgumentError(secret.problem)
                               : absl::NotFoundError(secret.problem);
  }
  v1::Scope scope;
  scope.set_secret(secret.secret);
  scope.set_across_users(secret.across_users);
  return scope;
}

absl::StatusOr<std::vector<RecordedCommand>> FetchRecords(Daemon& daemon) {
  v1::RecordsRequest request;
  KILN_ASSIGN_OR_RETURN(*request.mutable_scope(), OwnScope(daemon));
  KILN_ASSIGN_OR_RETURN(const auto response, daemon.Call<v1::RecordsResponse>(request));
  std::vector<RecordedCommand> commands;
  for (const auto& entry : response.entries()) {
    RecordedCommand command = {{}, entry.source_key(), entry.scope() == "all"};
    if (command.record.ParseFromString(entry.record())) commands.push_back(std::move(command));
  }
  std::ranges::stable_sort(commands, std::greater(), [](const RecordedCommand& command) {
    return command.record.built_unix_microseconds();
  });
  return commands;
}

absl::StatusOr<v1::Artifact> ReplayRecord(const Daemon& daemon, const v1::NvccRecord& record,
                                          const nvcc::Installation& installation) {
  KILN_ASSIGN_OR_RETURN(const std::string stand_in, nvcc::FindStandIn());
  KILN_ASSIGN_OR_RETURN(const nvcc::Scratch scratch, nvcc::Scratch::Create());
  KILN_ASSIGN_OR_RETURN(nvcc::Replay replay, nvcc::Stage(record, installation, scratch));
  const std::string tally = scratch / "tally";
  KILN_RETURN_IF_ERROR(WriteFile(tally, ""));
  replay.variables.push_back(absl::StrCat(commands::kTallyVariable, "=", tally));
  // The record is of a compile by nvcc, and so is the result that it stands for.
  replay.variables.push_back(absl::StrCat(nvcc::kNvrtcVariable, "=0"));
  if (!daemon.is_private()) {
    replay.variables.push_back("KILN_SOCKET=" +
                               std::filesystem::absolute(daemon.socket()).native());
  }
  std::vector<std::string> command = EnvCommand(replay.variables);
  command.insert(command.end(), {stand_in, installation.toolkit + "/bin/nvcc"});
  command.insert(command.end(), replay.arguments.begin(), replay.arguments.end());

  Spawner spawner;
  spawner.Open(STDOUT_FILENO, scratch / "log", O_WRONLY | O_CREAT);
  spawner.Duplicate(STDOUT_FILENO, STDERR_FILENO);
  spawner.ChangeDirectory(replay.working_folder.c_str());
  const pid_t child = spawner.Run(command.front(), command);
  int status = 0;
  if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
    return absl::AbortedError(ErrnoError("cannot run " + stand_in).message());
  }
  if (status != 0) {
    return absl::AbortedError("nvcc failed: " + FirstError(ReadFile(scratch / "log").value_or("")));
  }
  using Kind = commands::TallyEntry::Kind;
  const std::vector<commands::TallyEntry> entries = commands::ReadTally(tally);
  if (entries.empty() || entries.back().kind == Kind::kUncached) {
    return absl::AbortedError("it was not cached: " + (entries.empty()
                                                           ? "KILN_DISABLE is set"
                                                           : Printable(entries.back().detail)));
  }
  v1::Artifact artifact;
  artifact.mutable_metadata()->set_source_key(entries.back().detail);
  artifact.set_cache_hit(entries.back().kind == Kind::kHit);
  return artifact;
}

}  // namespace kiln::tools::cli
