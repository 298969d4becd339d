#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/log.h"
#include "daemon/compiler/start.h"
#include "daemon/frontends/commands/leases.h"
#include "daemon/frontends/sources/settings.h"

namespace kiln::daemon {

// These are kilnd's flags, which `kilnd --help` describes.
struct Config {
  std::string socket = "/run/kiln/kiln.sock";
  std::optional<gid_t> socket_group;
  std::optional<gid_t> admin_group;
  bool local_admins = false;
  std::string state_dir = "/var/lib/kiln";
  int64_t max_cache_bytes = int64_t{2} << 30;
  std::vector<std::string> bundles;
  std::string remote;
  std::string remote_key_file;
  int remote_timeout_ms = 250;
  std::optional<int> metrics_port;
  std::string metrics_address = "127.0.0.1";
  double idle_exit_seconds = 0;
  double drain_seconds = 20;
  log::Level log_level = log::Level::kInfo;
  std::string kernel_headers;
  compiler::Options compiler;
  sources::Settings sources;
  commands::Resources command_budget;
};

// Reads the command line and the config file that it names. After --help or a mistake, which it
// has printed, it returns the exit code instead.
std::variant<Config, int> ParseConfig(int argc, char** argv);

}  // namespace kiln::daemon
