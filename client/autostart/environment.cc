#include "client/autostart/environment.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

namespace kiln::autostart {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool IsSwitchedOn(const char* name) {
  const std::string value = Variable(name);
  return !value.empty() && value != "0";
}

std::string Locate(const std::string& program) {
  std::istringstream folders(program.find('/') == std::string::npos ? Variable("PATH") : ".");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code absent;
    std::string found = std::filesystem::canonical(std::filesystem::path(folder) / program, absent);
    if (!absent && access(found.c_str(), X_OK) == 0) return found;
  }
  return program;
}

std::string BesideThisProgram(const char* name) {
  std::error_code error;
  const std::string program =
      std::filesystem::read_symlink("/proc/self/exe", error).replace_filename(name);
  return !error && access(program.c_str(), X_OK) == 0 ? program : name;
}

}  // namespace kiln::autostart
