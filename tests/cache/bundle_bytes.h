#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "cache/bundle.h"

namespace kiln::cache {

inline absl::StatusOr<std::unique_ptr<Bundle>> OpenBundleBytes(const std::string& bytes) {
  UniqueFd file(memfd_create("bundle", MFD_CLOEXEC));
  if (write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) std::abort();
  return Bundle::Open(std::move(file));
}

// `bytes` with the checksum that they would have if they were sound.
inline std::string WithRightChecksum(std::string bytes) {
  bytes.resize(bytes.size() - std::min<size_t>(bytes.size(), 64));
  return bytes + Sha256Hex(bytes);
}

}  // namespace kiln::cache
