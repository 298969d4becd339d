#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/child.h"
#include "base/files.h"
#include "base/unix_socket.h"
#include "client/autostart/environment.h"
#include "client/autostart/folder.h"
#include "client/commands/scope.h"
#include "client/commands/tally.h"
#include "client/shims/nvrtc.h"
#include "client/shims/scratch.h"
#include "client/shims/shadow.h"
#include "client/tools/cli/commands.h"
#include "client/tools/cli/parts.h"
#include "client/tools/support/text.h"

namespace kiln::tools::cli {
namespace {

using commands::TallyEntry;

void NoteSavings(const std::vector<TallyEntry>& tally) {
  constexpr size_t kShownCauses = 3;
  using Kind = TallyEntry::Kind;
  std::map<Kind, int64_t> counts;
  std::map<Kind, double> seconds;
  std::map<std::string, int64_t> causes;
  for (const TallyEntry& entry : tally) {
    ++counts[entry.kind];
    seconds[entry.kind] += static_cast<double>(entry.microseconds) / 1e6;
    if (entry.kind == Kind::kUncached) ++causes[entry.detail];
  }
  std::string line =
      absl::StrCat("saved ", FormatSeconds(seconds[Kind::kHit]),
                   " of compiling: ", counts[Kind::kHit], " from the cache, ", counts[Kind::kBuilt],
                   " compiled in ", FormatSeconds(seconds[Kind::kBuilt]));
  if (counts[Kind::kNvrtc] > 0) absl::StrAppend(&line, ", ", counts[Kind::kNvrtc], " by NVRTC");
  if (!causes.empty()) absl::StrAppend(&line, ", ", counts[Kind::kUncached], " not cached");
  Note(line);

  std::multimap<int64_t, std::string, std::greater<>> commonest;
  for (const auto& [cause, count] : causes) commonest.emplace(count, cause);
  while (commonest.size() > kShownCauses) commonest.erase(std::prev(commonest.end()));
  for (const auto& [count, cause] : commonest) {
    Note(absl::StrCat(count, " not cached: ", Printable(cause)));
  }
}

// Returns the command's wait status.
absl::StatusOr<int> RunAndTally(const std::vector<std::string>& command) {
  const absl::StatusOr<nvcc::Scratch> scratch = nvcc::Scratch::Create();
  const std::string tally = scratch.ok() ? *scratch / "tally" : "";
  if (!WriteFile(tally, "").ok()) return RunWrapped(command);
  setenv(commands::kTallyVariable, tally.c_str(), /*replace=*/1);
  absl::StatusOr<int> status = RunWrapped(command);
  // A reader of standard error that has gone must not change how the command ended.
  std::signal(SIGPIPE, SIG_IGN);
  if (status.ok()) NoteSavings(commands::ReadTally(tally));
  return status;
}

std::string AbsoluteIfItFits(const std::filesystem::path& socket) {
  std::string whole = absolute(socket);
  if (socket.is_absolute() || whole.size() <= kMaxSocketPathBytes) return whole;
  Note(whole + " is too long a path for a socket, so nothing is cached outside this folder");
  return socket;
}

class ExecCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    std::vector<std::string> names;
    for (const Part& part : AllParts()) names.emplace_back(part.name);
    app.add_option("COMMAND", without_dashes_, "The command and its arguments, after --");
    app.positionals_at_end();
    app.add_option("--without", without_, "Leave off any of: " + absl::StrJoin(names, ", "))
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("PART,...")
        ->check(CLI::IsMember(names).description(""));
    app.add_flag("--print-env", print_env_,
                 "Run nothing, and print the variables that do the same");
    app.add_option("--folder", folder_, "Where to keep the shadow toolkit (default: ~/.cache/kiln)")
        ->check(RefuseTilde)
        ->type_name("DIR");
    app.add_flag(
        "--deep-gemm-nvrtc", nvrtc_,
        "Compile DeepGEMM's own kernels with NVRTC, which is quicker, but some then run slower");
  }

  bool TakesCommandLine() const override { return true; }

  absl::Status Run(const Context& context) override {
    if (!without_dashes_.empty() || context.command_line.empty() != print_env_) {
      return absl::InvalidArgumentError(
          "give either --print-env or a command after two dashes, as in: kiln exec -- vllm serve");
    }
    if (!print_env_ && autostart::IsSwitchedOn("KILN_DISABLE"))
      ReplaceProcess(context.command_line);
    KILN_ASSIGN_OR_RETURN(const Setup setup, TurnOnParts(context));
    if (print_env_) {
      std::string lines;
      for (const auto& [name, value] : setup.variables) {
        absl::StrAppend(&lines, name, "=", nvcc::ShellQuote(value), "\n");
      }
      context.Report(Json(setup.variables), lines);
      return absl::OkStatus();
    }
    for (const auto& [name, value] : setup.variables) setenv(name.c_str(), value.c_str(), 1);
    KILN_ASSIGN_OR_RETURN(const int status, RunAndTally(context.command_line));
    ExitLike(status);
  }

 private:
  // The command runs whatever is amiss with this machine, but not with a secret that is mistyped.
  absl::StatusOr<Setup> TurnOnParts(const Context& context) const {
    const commands::ScopeSecret scope = commands::FindScopeSecret(context.daemon.is_private());
    if (scope.across_users && !scope.problem.empty())
      return absl::InvalidArgumentError(scope.problem);

    Setup setup = {folder_.empty() ? autostart::FindUserFolder().path
                                   : std::filesystem::absolute(folder_)};
    // The command may change its folder.
    const std::filesystem::path socket = context.daemon.socket();
    if (context.socket_was_named || socket.is_relative()) {
      setup.variables["KILN_SOCKET"] = AbsoluteIfItFits(socket);
    }
    if (const std::filesystem::path file = autostart::Variable("KILN_SCOPE_FILE");
        !file.empty() && file.is_relative()) {
      setup.variables["KILN_SCOPE_FILE"] = absolute(file);
    }
    if (nvrtc_) setup.variables[nvcc::kNvrtcVariable] = "1";
    for (const Part& part : AllParts()) {
      if (std::ranges::count(without_, part.name) > 0) {
        part.turn_off(setup);
        continue;
      }
      const absl::Status status =
          setup.folder.empty() ? absl::UnavailableError("no folder can be written: give --folder")
                               : part.turn_on(setup);
      if (!status.ok()) Note(absl::StrCat("the part ", part.name, " is off: ", status.message()));
    }
    return setup;
  }

  std::vector<std::string> without_dashes_;
  std::vector<std::string> without_;
  std::string folder_;
  bool print_env_ = false;
  bool nvrtc_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeExecCommand() { return std::make_unique<ExecCommand>(); }

}  // namespace kiln::tools::cli
