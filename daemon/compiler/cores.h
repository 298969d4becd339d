#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kiln::compiler {

// Returns the cores that this process can keep busy: its affinity mask, less what its cgroups
// withhold.
int AvailableCores();

// Returns the tightest CPU quota, rounded up, of the cgroups that `membership` (in the format of
// /proc/self/cgroup) names under `mount`, and of their ancestors. It reads both cgroup versions.
std::optional<int> CgroupCores(const std::string& membership, const std::string& mount);

// These do the same for memory, in bytes.
std::optional<int64_t> AvailableMemory();
std::optional<int64_t> CgroupMemory(const std::string& membership, const std::string& mount);

}  // namespace kiln::compiler
