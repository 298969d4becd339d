#include "cache/packing.h"

#include <zstd.h>

#include "base/sha256.h"
#include "kiln/v1/sources.pb.h"

namespace kiln::cache {

void RemoveSourceText(v1::Artifact& artifact) {
  if (artifact.details().empty()) return;
  artifact.mutable_metadata()->clear_options();
  v1::CompileResponse details;
  if (!details.ParseFromString(artifact.details())) details.Clear();
  details.clear_log();
  artifact.set_details(details.SerializeAsString());
}

std::string Pack(v1::Artifact artifact) {
  RemoveSourceText(artifact);
  const std::string record = artifact.SerializeAsString();
  std::string packed(ZSTD_compressBound(record.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), record.data(), record.size(),
                              ZSTD_CLEVEL_DEFAULT));
  return packed;
}

absl::StatusOr<v1::Artifact> Unpack(absl::string_view packed, absl::string_view source_key) {
  // Both of zstd's error values are larger than the limit.
  const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size > kMaxArtifactBytes) return absl::DataLossError("an entry has no valid size");
  std::string record(size, '\0');
  v1::Artifact artifact;
  if (ZSTD_decompress(record.data(), size, packed.data(), packed.size()) != size ||
      !artifact.ParseFromString(record)) {
    return absl::DataLossError("an entry cannot be decoded");
  }
  if (artifact.metadata().source_key() != source_key || artifact.cubin().empty() ||
      artifact.metadata().cubin_sha256() != Sha256Hex(artifact.cubin())) {
    return absl::DataLossError("an entry does not match its key or its digest");
  }
  return artifact;
}

}  // namespace kiln::cache
