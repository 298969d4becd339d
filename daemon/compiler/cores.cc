#include "daemon/compiler/cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <sstream>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

namespace kiln::compiler {
namespace {

std::optional<int> QuotaOf(const std::filesystem::path& group) {
  const auto read = [&](const char* name) { return ReadFile(group / name).value_or("") + " "; };
  // Version 2 has the first file and version 1 the others. No limit reads "max" or -1.
  std::istringstream fields(read("cpu.max") + read("cpu.cfs_quota_us") + read("cpu.cfs_period_us"));
  int64_t quota = 0;
  int64_t period = 0;
  if (!(fields >> quota >> period) || quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>((quota + period - 1) / period);
}

std::optional<int64_t> MemoryLimitOf(const std::filesystem::path& group) {
  const auto read = [&](const char* name) { return ReadFile(group / name).value_or(""); };
  // Version 2 has the first file, where no limit reads "max", and version 1 the other.
  int64_t bytes = 0;
  if (!absl::SimpleAtoi(read("memory.max") + read("memory.limit_in_bytes"), &bytes)) {
    return std::nullopt;
  }
  return bytes;
}

template <typename Limit>
std::optional<Limit> Tightest(const std::string& membership, const std::string& mount,
                              const std::string& controller,
                              std::optional<Limit> (*limit_of)(const std::filesystem::path&)) {
  std::optional<Limit> tightest;
  for (const absl::string_view line : absl::StrSplit(membership, '\n')) {
    // A line is hierarchy:controllers:path, where version 2 names no controller.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (!fields[1].empty() && !absl::StrContains("," + fields[1] + ",", "," + controller + ",")) {
      continue;
    }
    std::filesystem::path group = std::filesystem::path(mount) / fields[1];
    for (const std::filesystem::path& step : std::filesystem::path(fields[2])) {
      group /= step.relative_path();
      if (const std::optional<Limit> limit = limit_of(group)) {
        tightest = std::min(*limit, tightest.value_or(*limit));
      }
    }
  }
  return tightest;
}

}  // namespace

std::optional<int> CgroupCores(const std::string& membership, const std::string& mount) {
  return Tightest(membership, mount, "cpu", QuotaOf);
}

std::optional<int64_t> CgroupMemory(const std::string& membership, const std::string& mount) {
  return Tightest(membership, mount, "memory", MemoryLimitOf);
}

std::optional<int64_t> AvailableMemory() {
  return CgroupMemory(ReadFile("/proc/self/cgroup").value_or(""), "/sys/fs/cgroup");
}

int AvailableCores() {
  cpu_set_t mask;
  const int allowed = sched_getaffinity(0, sizeof(mask), &mask) == 0
                          ? CPU_COUNT(&mask)
                          : static_cast<int>(std::thread::hardware_concurrency());
  const std::string membership = ReadFile("/proc/self/cgroup").value_or("");
  return std::max(1,
                  std::min(allowed, CgroupCores(membership, "/sys/fs/cgroup").value_or(allowed)));
}

}  // namespace kiln::compiler
