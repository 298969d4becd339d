#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <exception>
#include <iostream>

#include "client/tools/cli/commands.h"
#include "client/tools/cli/nvcc_flags.h"

namespace kiln::tools::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

// Takes the words after "--" out of `words`, if the subcommand runs or reads another command line.
// CLI11 would find subcommands and lists in them.
std::vector<std::string> TakeCommandLine(std::vector<std::string>& words,
                                         const std::vector<std::unique_ptr<Command>>& commands) {
  const auto dashes = std::ranges::find(words, "--");
  for (auto word = words.begin(); word != dashes && dashes != words.end(); ++word) {
    const auto entry = std::ranges::find(kCommands, *word, &CommandEntry::name);
    if (entry == kCommands.end()) continue;
    if (!commands[entry - kCommands.begin()]->TakesCommandLine()) break;
    std::vector<std::string> command_line(dashes + 1, words.end());
    words.erase(dashes, words.end());
    return command_line;
  }
  return {};
}

int Main(int argc, char** argv) {
  CLI::App app("Talks to kilnd, the daemon that compiles GPU kernels once per node.", "kiln");
  app.set_version_flag("--version", "kiln " KILN_VERSION);
  app.require_subcommand(0, 1)->fallthrough();

  std::string socket;
  double timeout_seconds = 600;
  bool json = false;
  const auto add_common_options = [&](CLI::App& to) {
    to.option_defaults()->group("For every command");
    to.add_option("--socket", socket,
                  "The daemon's socket (default: $KILN_SOCKET, else the node's or your own)")
        ->type_name("PATH");
    to.add_option("--timeout", timeout_seconds, "Seconds to wait for each answer of the daemon")
        ->type_name("SECONDS")
        ->capture_default_str();
    to.add_flag("--json", json, "Print the result as JSON");
  };

  std::vector<std::unique_ptr<Command>> commands;
  Command* chosen = nullptr;
  for (const CommandEntry& entry : kCommands) {
    Command* command = commands.emplace_back(entry.make()).get();
    CLI::App* subcommand = app.add_subcommand(entry.name, entry.summary);
    subcommand->group(entry.group);
    command->AddOptions(*subcommand);
    const std::string note = subcommand->get_footer();
    subcommand->footer(note + (note.empty() ? "" : "\n\n") + "Examples:\n  " + entry.example);
    add_common_options(*subcommand);
    subcommand->callback([&chosen, command] { chosen = command; });
  }
  // These come last, because a subcommand inherits the footer and the group of options.
  add_common_options(app);
  app.footer(
      "`kiln COMMAND --help` lists a command's flags.\n\n"
      "Examples:\n"
      "  kiln doctor\n"
      "  kiln prewarm --model /models/DeepSeek-V3 --tp 8 --layers vllm");

  std::vector<std::string> words = RespellNvccFlags({argv + 1, argv + argc});
  const std::vector<std::string> command_line = TakeCommandLine(words, commands);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 reads from the back.
    if (!(timeout_seconds > 0 && timeout_seconds <= 86400)) {
      throw CLI::ValidationError("--timeout", "must be more than 0 and at most 86400");
    }
  } catch (const CLI::RequiredError& missing) {
    // Beside an unknown word, a flag that seems to be missing is more likely mistyped.
    const std::vector<std::string> unknown = app.remaining_for_passthrough(/*recurse=*/true);
    if (unknown.empty()) {
      app.exit(missing);
    } else {
      app.exit(CLI::ExtrasError(unknown));
    }
    return kExitUsage;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  if (chosen == nullptr) {
    std::cerr << app.help();
    return kExitUsage;
  }

  Daemon daemon(socket, absl::Seconds(timeout_seconds));
  absl::Status status = chosen->Run({daemon, json, !socket.empty(), command_line});
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (status.ok()) return 0;
  std::cerr << "kiln: " << status.message() << '\n';
  return absl::IsInvalidArgument(status) ? kExitUsage : kExitFailure;
}

}  // namespace
}  // namespace kiln::tools::cli

int main(int argc, char** argv) {
  try {
    return kiln::tools::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kiln: " << error.what() << '\n';
    return kiln::tools::cli::kExitFailure;
  }
}
