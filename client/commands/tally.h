#pragma once

#include <cstdint>
#include <string>
#include <vector>

// A tally is a file in which all the processes of one run note what became of their compiles. It
// counts that run alone, whatever else the daemon serves.
namespace kiln::commands {

inline constexpr const char* kTallyVariable = "KILN_TALLY";

struct TallyEntry {
  enum class Kind : char { kHit = 'h', kBuilt = 'b', kUncached = 'u', kNvrtc = 'n' };

  Kind kind = Kind::kHit;
  // This is how long the compile took, whoever ran it.
  int64_t microseconds = 0;
  // This is the source key, or why the compile was not cached.
  std::string detail;
};

// Adds to the file that the variable names, if there is one.
void AddToTally(const TallyEntry& entry);

std::vector<TallyEntry> ReadTally(const std::string& path);

}  // namespace kiln::commands
