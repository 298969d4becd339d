#include <cstdint>
#include <cstdlib>

#include "cache/packing.h"
#include "tests/cache/bundle_bytes.h"

namespace kiln::cache {
namespace {

void CheckOpens(const std::string& bytes) {
  const auto bundle = OpenBundleBytes(bytes);
  if (!bundle.ok()) return;
  // What opens is whole: an import never stops halfway.
  for (const v1::BundleIndex::Entry& entry : (*bundle)->index().entries()) {
    const std::optional<v1::Artifact> artifact = (*bundle)->Get({entry.source_key()});
    if (!artifact || artifact->metadata().cubin_sha256() != Sha256Hex(artifact->cubin())) {
      std::abort();
    }
  }
}

}  // namespace
}  // namespace kiln::cache

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  kiln::cache::CheckOpens(bytes);
  // A fuzzer guesses no digest, so it is also let past the file's and past an entry's.
  kiln::cache::CheckOpens(kiln::cache::WithRightChecksum(bytes));
  kiln::cache::Unpack(bytes, "key").IgnoreError();
  return 0;
}
