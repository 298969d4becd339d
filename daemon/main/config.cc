#include "daemon/main/config.h"

#include <grp.h>

#include <CLI/CLI.hpp>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/byte_size.h"
#include "base/files.h"
#include "daemon/main/config_file.h"
#include "daemon/main/state_directory.h"

namespace kiln::daemon {
namespace {

constexpr int kBadUsage = 2;
constexpr double kMaxSeconds = 1e8;

gid_t FindGroup(const std::string& flag, const std::string& name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far.
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  if (gid_t number = 0; absl::SimpleAtoi(name, &number)) return number;
  throw CLI::ValidationError(flag, "there is no group '" + name + "'");
}

void AddGroup(CLI::App& app, const std::string& flag, std::optional<gid_t>& target,
              const std::string& help) {
  app.add_option_function<std::string>(
         flag, [flag, &target](const std::string& name) { target = FindGroup(flag, name); }, help)
      ->type_name("GROUP");
}

void AddSize(CLI::App& app, const std::string& flag, int64_t& target, const std::string& help,
             const std::string& least = "1") {
  const auto read = [flag, least, &target](const std::string& text) {
    const std::optional<int64_t> bytes = ReadByteSize(text);
    if (!bytes)
      throw CLI::ValidationError(flag, "'" + text + "' is not a size such as 500M or 1.5G");
    if (bytes < ReadByteSize(least)) {
      throw CLI::ValidationError(flag,
                                 "must be at least " + least + "; a bare number counts bytes");
    }
    target = *bytes;
  };
  app.add_option_function<std::string>(flag, read, help)
      ->type_name("SIZE")
      ->default_str(target > 0 ? std::to_string(target >> 30) + "G" : "");
}

void AddSeconds(CLI::App& app, const std::string& flag, double& target, const std::string& help) {
  app.add_option(flag, target, help)
      ->check(CLI::Range(0.0, kMaxSeconds).description(""))
      ->type_name("SECONDS")
      ->capture_default_str();
}

void AddServiceFlags(CLI::App& app, Config& config) {
  app.option_defaults()->group("Service");
  app.add_option("--socket", config.socket, "Unix socket, unless systemd passes one")
      ->envname("KILN_SOCKET")
      ->check(RefuseTilde)
      ->capture_default_str();
  AddGroup(app, "--socket-group", config.socket_group, "Group that may connect");
  AddGroup(app, "--admin-group", config.admin_group, "Group that may make admin calls");
  app.add_flag("--local-admins", config.local_admins, "Take no admin call from another container");
  AddSeconds(app, "--drain-timeout", config.drain_seconds, "Time for calls to end after SIGTERM");
  AddSeconds(app, "--idle-exit", config.idle_exit_seconds, "Exit after this long idle; 0: never");
  app.add_option("--metrics-port", config.metrics_port, "Serve Prometheus metrics; 0: any port")
      ->check(CLI::Range(0, 65535).description(""));
  app.add_option("--metrics-address", config.metrics_address, "Where to serve them")
      ->check(CLI::ValidIPV4)
      ->capture_default_str();
  static const std::map<std::string, log::Level> kLevels = {{"debug", log::Level::kDebug},
                                                            {"info", log::Level::kInfo},
                                                            {"warning", log::Level::kWarning},
                                                            {"error", log::Level::kError}};
  app.add_option_function<std::string>(
         "--log-level", [&config](const std::string& name) { config.log_level = kLevels.at(name); },
         "The least that is logged")
      ->transform(CLI::IsMember(kLevels, CLI::ignore_case))
      ->default_str("info");
}

void AddCacheFlags(CLI::App& app, Config& config) {
  app.option_defaults()->group("Cache");
  app.add_option("--state-dir", config.state_dir, "Directory of the store, on a local disk")
      ->check(RefuseTilde)
      ->capture_default_str();
  AddSize(app, "--max-cache-size", config.max_cache_bytes, "Cap on the stored cubins");
  app.add_option("--bundle", config.bundles, "Serve this bundle in place; repeatable")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name("FILE");
  app.add_option("--remote", config.remote, "Fleet cache, such as redis://host:6379")
      ->envname("KILN_REMOTE")
      ->type_name("URL");
  app.add_option("--remote-key-file", config.remote_key_file, "Secret that signs its entries")
      ->type_name("FILE");
  app.add_option("--remote-timeout-ms", config.remote_timeout_ms, "Longest silence of its server")
      ->type_name("MS")
      ->check(CLI::Range(1, 60'000).description(""))
      ->capture_default_str();
}

void AddCompilerFlags(CLI::App& app, Config& config, double& timeout_seconds) {
  app.option_defaults()->group("Compiler");
  app.add_option("--workers", config.compiler.workers, "Parallel compiles; default: one a core")
      ->check(CLI::Range(0, 1024).description(""));
  app.add_option("--toolkit", config.compiler.toolkit, "CUDA toolkit; default: the first found")
      ->type_name("DIR");
  AddSeconds(app, "--compile-timeout", timeout_seconds, "Deadline of one compile");
  AddSize(app, "--compile-memory", config.compiler.memory_limit_bytes, "Memory cap of a worker",
          /*least=*/"64M");
  AddSize(app, "--max-pch-size", config.compiler.pch_budget_bytes, "Cap on precompiled headers");
  app.add_option("--kernel-headers", config.kernel_headers,
                 "For development: files here replace the built-in device headers")
      ->type_name("DIR");
}

void AddLibrary(const std::string& entry, sources::Settings& settings) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(entry, absl::MaxSplits('=', 1));
  const auto& [name, directory] = parts;
  std::string fault = CLI::ExistingDirectory(directory);
  if (name.empty() || directory.empty()) fault = "'" + entry + "' is not NAME=DIR";
  if (!settings.libraries.emplace(name, directory).second) fault = "'" + name + "' is given twice";
  if (!fault.empty()) throw CLI::ValidationError("--library", fault);
}

void AddSourcesFlags(CLI::App& app, Config& config) {
  app.option_defaults()->group("Users' own kernels");
  app.add_option_function<std::vector<std::string>>(
         "--library",
         [&config](const std::vector<std::string>& entries) {
           for (const std::string& entry : entries) AddLibrary(entry, config.sources);
         },
         "Include directory that sources may use by name; repeatable")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name("NAME=DIR");
  app.add_option_function<std::string>(
         "--user-sources",
         [&config](const std::string& mode) {
           config.sources.enabled = mode != "off";
           config.compiler.allow_unconfined = mode == "unconfined";
         },
         "Compile them only under Landlock, never, or even without it")
      ->check(CLI::IsMember({"on", "off", "unconfined"}))
      ->default_str("on");
}

void AddCommandsFlags(CLI::App& app, commands::Resources& budget) {
  app.option_defaults()->group("Other JITs' compiles, under kiln exec");
  app.add_option("--command-cores", budget.cores, "Cores for them all; default: the node's")
      ->check(CLI::Range(0, 65536).description(""));
  AddSize(app, "--command-memory", budget.memory_bytes,
          "Memory for them all; default: half of the node's", /*least=*/"64M");
}

}  // namespace

std::variant<Config, int> ParseConfig(int argc, char** argv) {
  Config config;
  double timeout_seconds = std::chrono::duration<double>(config.compiler.deadline).count();
  CLI::App app("Compiles GPU kernels once for this node, and serves them to its processes.",
               "kilnd");
  app.set_version_flag("--version", "kilnd " KILN_VERSION);
  app.footer(
      "Examples:\n  kilnd --socket /tmp/kiln.sock --state-dir /tmp/kiln --max-cache-size 2G");
  app.set_config("--config", "", "TOML file whose keys are these flags; the command line wins");
  app.config_formatter(std::make_shared<ConfigFile>(app));
  app.allow_config_extras(CLI::config_extras_mode::error);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  AddServiceFlags(app, config);
  AddCacheFlags(app, config);
  AddCompilerFlags(app, config, timeout_seconds);
  AddSourcesFlags(app, config);
  AddCommandsFlags(app, config.command_budget);
  try {
    app.parse(argc, argv);
    if (!config.remote.empty() && config.remote_key_file.empty()) {
      throw CLI::RequiresError("--remote", "--remote-key-file");
    }
    if (timeout_seconds <= 0) throw CLI::ValidationError("--compile-timeout", "must be positive");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  config.compiler.deadline =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(timeout_seconds));
  config.compiler.directory = config.state_dir + "/" + kCompilerFolder;
  return config;
}

}  // namespace kiln::daemon
