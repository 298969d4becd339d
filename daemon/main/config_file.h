#pragma once

#include <CLI/CLI.hpp>
#include <istream>
#include <string>
#include <vector>

namespace kiln::daemon {

// Reads a TOML file whose keys are the flags of `app`, in which `_` may stand for `-`. A file is
// read whole or refused with a CLI::ValidationError: no setting in it is ever passed over.
class ConfigFile : public CLI::ConfigBase {
 public:
  explicit ConfigFile(const CLI::App& app) : app_(app) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override;

 private:
  std::string ReadText(std::istream& input) const;
  [[noreturn]] void Refuse(const std::string& why) const;

  const CLI::App& app_;
};

}  // namespace kiln::daemon
