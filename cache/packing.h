#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kiln/v1/artifact.pb.h"

// An artifact travels between nodes, in a bundle or through the fleet cache, as one zstd frame
// around the serialized message.
namespace kiln::cache {

// This holds whether it is packed or not.
inline constexpr size_t kMaxArtifactBytes = size_t{128} << 20;

// Takes from a user's kernel what quotes its source: the options, which hold the defines, and the
// compiler's log. What is left is compiled code and its names.
void RemoveSourceText(v1::Artifact& artifact);

// Leaves out source text.
std::string Pack(v1::Artifact artifact);

// Fails with DataLoss unless `packed` holds an artifact for `source_key` whose cubin matches its
// digest.
absl::StatusOr<v1::Artifact> Unpack(absl::string_view packed, absl::string_view source_key);

}  // namespace kiln::cache
