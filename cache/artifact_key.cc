#include "cache/artifact_key.h"

#include "base/sha256.h"

namespace kiln::cache {

std::string SourceKey(std::span<const KeyInput> inputs) {
  Sha256 hash;
  hash.AddField("kiln source key 1");
  for (const KeyInput& input : inputs) hash.AddField(input.name).AddField(input.value);
  return hash.Finish();
}

}  // namespace kiln::cache
