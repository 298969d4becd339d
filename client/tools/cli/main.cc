#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <exception>
#include <iostream>

#include "client/tools/cli/commands.h"
#include "client/tools/cli/nvcc_flags.h"

namespace kiln::tools::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

int Main(int argc, char** argv) {
  CLI::App app("Kiln compiles GPU kernels once per node. This command talks to its daemon, kilnd.",
               "kiln");
  app.set_version_flag("--version", "kiln " KILN_VERSION);
  app.require_subcommand(0, 1)->fallthrough();

  std::string socket;
  double timeout_seconds = 600;
  bool json = false;
  const auto add_common_options = [&](CLI::App& to) {
    to.add_option("--socket", socket,
                  "The daemon's socket (default: $KILN_SOCKET, else the node's or your own)");
    to.add_option("--timeout", timeout_seconds, "Seconds to wait for each answer of the daemon")
        ->capture_default_str();
    to.add_flag("--json", json, "Print the result as JSON");
  };
  add_common_options(app);

  std::vector<std::unique_ptr<Command>> commands;
  Command* chosen = nullptr;
  for (const CommandEntry& entry : kCommands) {
    Command* command = commands.emplace_back(entry.make()).get();
    CLI::App* subcommand = app.add_subcommand(entry.name, entry.summary);
    command->AddOptions(*subcommand);
    add_common_options(*subcommand);
    subcommand->callback([&chosen, command] { chosen = command; });
  }

  try {
    const std::vector<std::string> words = RespellNvccFlags({argv + 1, argv + argc});
    app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 reads from the back.
    if (!(timeout_seconds > 0 && timeout_seconds <= 86400)) {
      throw CLI::ValidationError("--timeout", "must be more than 0 and at most 86400");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  if (chosen == nullptr) {
    std::cerr << app.help();
    return kExitUsage;
  }

  Daemon daemon(socket, absl::Seconds(timeout_seconds));
  absl::Status status = chosen->Run({daemon, json});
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
