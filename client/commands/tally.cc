#include "client/commands/tally.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <tuple>

#include "base/unique_fd.h"
#include "client/autostart/environment.h"

namespace kiln::commands {

void AddToTally(const TallyEntry& entry) {
  const UniqueFd file(
      open(autostart::Variable(kTallyVariable).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file) return;
  std::string line =
      static_cast<char>(entry.kind) + std::to_string(entry.microseconds) + " " + entry.detail;
  std::ranges::replace(line, '\n', ' ');
  line += '\n';
  // One write keeps the line whole among other processes'.
  std::ignore = write(file.get(), line.data(), line.size());
}

std::vector<TallyEntry> ReadTally(const std::string& path) {
  std::vector<TallyEntry> entries;
  std::ifstream file(path);
  TallyEntry entry;
  for (char kind = 0; file >> kind >> entry.microseconds && getline(file.ignore(), entry.detail);) {
    entry.kind = static_cast<TallyEntry::Kind>(kind);
    entries.push_back(entry);
  }
  return entries;
}

}  // namespace kiln::commands
