#include "daemon/main/open_tiers.h"

#include <fcntl.h>

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"

namespace kiln::daemon {
namespace {

constexpr size_t kMinSecretBytes = 16;
constexpr size_t kMaxKeyFileBytes = size_t{64} << 10;

absl::StatusOr<std::unique_ptr<cache::Bundle>> OpenBundle(const std::string& path) {
  UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return ErrnoError("cannot open the bundle " + path);
  auto bundle = cache::Bundle::Open(std::move(file), path);
  if (bundle.ok()) return bundle;
  return absl::Status(bundle.status().code(), absl::StrCat(path, ": ", bundle.status().message()));
}

absl::StatusOr<std::unique_ptr<cache::Remote>> MakeRemote(const Config& config) {
  cache::Remote::Options options = {.timeout = std::chrono::milliseconds(config.remote_timeout_ms)};
  KILN_ASSIGN_OR_RETURN(options.address, cache::RedisAddress::Parse(config.remote));
  KILN_ASSIGN_OR_RETURN(options.secret, ReadFile(config.remote_key_file, kMaxKeyFileBytes));
  absl::StripAsciiWhitespace(&options.secret);
  if (options.secret.size() < kMinSecretBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.remote_key_file, " must hold a secret of at least ", kMinSecretBytes,
                     " bytes, such as the output of `openssl rand -hex 32`"));
  }
  return std::make_unique<cache::Remote>(std::move(options));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tiers>> OpenTiers(const Config& config) {
  auto tiers = std::make_unique<Tiers>(config.state_dir, config.max_cache_bytes);
  for (const std::string& path : config.bundles) {
    KILN_ASSIGN_OR_RETURN(tiers->bundles.emplace_back(), OpenBundle(path));
  }
  if (!config.remote.empty()) {
    KILN_ASSIGN_OR_RETURN(tiers->remote, MakeRemote(config));
  }
  tiers->Gc({}, "").IgnoreError();  // It takes the reserve, and the cap may have dropped.
  return tiers;
}

}  // namespace kiln::daemon
