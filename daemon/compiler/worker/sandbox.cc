#include "daemon/compiler/worker/sandbox.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "base/files.h"
#include "base/status_macros.h"
#include "base/unique_fd.h"
#include "daemon/compiler/worker.pb.h"

namespace kiln::compiler {
namespace {

// Landlock has grown since the oldest kernel headers that we build with, so its newer parts are
// spelled out here. A kernel accepts fields that it does not know as long as they are zero.
struct RulesetAttributes {
  uint64_t handled_files = 0;
  uint64_t handled_network = 0;
  uint64_t scoped = 0;
};
constexpr uint64_t kRefer = 1 << 13;     // It came in version 2.
constexpr uint64_t kTruncate = 1 << 14;  // It came in version 3.
constexpr uint64_t kEveryFirstRight = kRefer - 1;
constexpr uint64_t kBindAndConnect = 3;     // It came in version 4.
constexpr uint64_t kSocketsAndSignals = 3;  // It came in version 6.

constexpr uint64_t kRead = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kExecute = kRead | LANDLOCK_ACCESS_FS_EXECUTE;
// Links and pipes are denied, since the daemon reads what a compiler leaves behind.
constexpr uint64_t kWrite = kRead | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |
                            LANDLOCK_ACCESS_FS_REMOVE_FILE | kTruncate;
constexpr uint64_t kFileRights = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |
                                 LANDLOCK_ACCESS_FS_EXECUTE | kTruncate;

int64_t LandlockVersion() {
  return syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

absl::Status Allow(const UniqueFd& ruleset, const std::string& path, uint64_t rights) {
  const UniqueFd target(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!target || fstat(target.get(), &status) != 0) return absl::OkStatus();
  const landlock_path_beneath_attr rule = {S_ISDIR(status.st_mode) ? rights : rights & kFileRights,
                                           target.get()};
  if (syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0) {
    return ErrnoError("cannot let the compiler use " + path);
  }
  return absl::OkStatus();
}

void LowerLimit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, value);
  setrlimit(resource, &limit);
}

}  // namespace

bool CanConfine() { return LandlockVersion() > 0; }

absl::Status Confine(const wire::Sandbox& sandbox) {
  const int64_t version = LandlockVersion();
  const RulesetAttributes attributes = {
      kEveryFirstRight | (version >= 2 ? kRefer : 0) | (version >= 3 ? kTruncate : 0),
      version >= 4 ? kBindAndConnect : 0, version >= 6 ? kSocketsAndSignals : 0};
  const UniqueFd ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0)));
  if (!ruleset) return ErrnoError("cannot confine the compiler");
  for (const auto& [paths, rights] : {std::pair(&sandbox.readable(), kRead),
                                      {&sandbox.executable(), kExecute},
                                      {&sandbox.writable(), kWrite}}) {
    for (const std::string& path : *paths) {
      KILN_RETURN_IF_ERROR(Allow(ruleset, path, rights & attributes.handled_files));
    }
  }
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_landlock_restrict_self, ruleset.get(), 0) != 0) {
    return ErrnoError("cannot confine the compiler");
  }
  return absl::OkStatus();
}

void LimitResources(int64_t memory_bytes) {
  constexpr rlim_t kMaxFileBytes = rlim_t{1} << 30;
  LowerLimit(RLIMIT_AS, memory_bytes);
  LowerLimit(RLIMIT_FSIZE, kMaxFileBytes);
  LowerLimit(RLIMIT_CORE, 0);
}

}  // namespace kiln::compiler
