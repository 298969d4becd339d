#include "client/commands/scope.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <string_view>

#include "base/unique_fd.h"
#include "client/autostart/environment.h"
#include "client/autostart/folder.h"

namespace kiln::commands {
namespace {

constexpr size_t kMinSecretBytes = 16;
constexpr size_t kMaxSecretBytes = 4096;
constexpr size_t kRandomBytes = 32;

// Reads one byte more than a secret may have.
std::string ReadStart(int fd) {
  std::string content(kMaxSecretBytes + 1, '\0');
  content.resize(std::max<ssize_t>(read(fd, content.data(), content.size()), 0));
  return content;
}

ScopeSecret OperatorsSecret(std::string secret, const std::string& origin) {
  constexpr const char* kSpace = " \t\r\n";
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const bool too_long = secret.size() > kMaxSecretBytes;
  if (secret.starts_with(kByteOrderMark)) secret.erase(0, kByteOrderMark.size());
  secret.erase(secret.find_last_not_of(kSpace) + 1).erase(0, secret.find_first_not_of(kSpace));
  if (!too_long && secret.size() >= kMinSecretBytes) return {secret, true};
  return {"", true,
          origin + " must hold a secret of 16 to 4,096 bytes, such as the output of " +
              "`openssl rand -hex 32`"};
}

// Returns what a copy of the file would not share with it, in an image or on a cloned disk.
std::string Birthmark(int fd) {
  struct statx file = {};
  statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &file);
  utsname machine = {};
  uname(&machine);
  return std::string(machine.nodename) + " " + std::to_string(file.stx_ino) + " " +
         std::to_string(file.stx_btime.tv_sec) + "." + std::to_string(file.stx_btime.tv_nsec) +
         "\n";
}

// The file holds its birthmark and then random bytes. Returns nothing if it cannot be kept.
std::string OwnSecretIn(const std::filesystem::path& folder) {
  if (!autostart::ClaimFolder(folder).empty()) return "";
  const UniqueFd file(open((folder / "scope").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file || TEMP_FAILURE_RETRY(flock(file.get(), LOCK_EX)) != 0) return "";
  const std::string birthmark = Birthmark(file.get());
  std::string content = ReadStart(file.get());
  if (!content.starts_with(birthmark) || content.size() != birthmark.size() + kRandomBytes) {
    content = birthmark + std::string(kRandomBytes, '\0');
    if (getentropy(&content[birthmark.size()], kRandomBytes) != 0 ||
        ftruncate(file.get(), 0) != 0 ||
        pwrite(file.get(), content.data(), content.size(), 0) != std::ssize(content)) {
      content.clear();
    }
  }
  // Closing would not do: a child forked meanwhile shares the lock.
  flock(file.get(), LOCK_UN);
  return content;
}

}  // namespace

ScopeSecret FindScopeSecret(bool daemon_is_private) {
  if (const std::string secret = autostart::Variable("KILN_SCOPE"); !secret.empty()) {
    return OperatorsSecret(secret, "KILN_SCOPE");
  }
  if (const std::string path = autostart::Variable("KILN_SCOPE_FILE"); !path.empty()) {
    const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file) return {"", true, "cannot open " + path + ": " + std::strerror(errno)};
    return OperatorsSecret(ReadStart(file.get()), path);
  }
  // Whoever reaches a private daemon can also write to its store, so a secret would guard nothing.
  if (daemon_is_private) return {"all of a private daemon"};

  // Neither the home folder nor /dev/shm will do, since pods often share those.
  for (const char* parent : {"/var/tmp", "/tmp"}) {
    const std::string secret = OwnSecretIn(autostart::OwnFolderIn(parent));
    if (secret.empty()) continue;
    std::error_code no_proc;
    return {secret + std::filesystem::read_symlink("/proc/self/ns/mnt", no_proc).native()};
  }
  return {.problem = "neither /var/tmp nor /tmp can keep this user's scope: set KILN_SCOPE"};
}

}  // namespace kiln::commands
