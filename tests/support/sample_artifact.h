#pragma once

#include <random>
#include <string>

#include "base/sha256.h"
#include "kiln/v1/artifact.pb.h"

namespace kiln::testing {

// An artifact whose "cubin" is noise that follows from the arguments.
inline v1::Artifact SampleArtifact(const std::string& source_key, size_t bytes = 1000,
                                   const std::string& compiler_build = "build",
                                   int toolkit_version = 13000) {
  std::mt19937 random(std::hash<std::string>()(source_key + compiler_build));
  std::string cubin(bytes, '\0');
  for (char& byte : cubin) byte = static_cast<char>(random());
  v1::Artifact artifact;
  artifact.set_cubin(cubin);
  v1::ArtifactMetadata& metadata = *artifact.mutable_metadata();
  metadata.set_source_key(source_key);
  metadata.set_compiler_build(compiler_build);
  metadata.set_toolkit_version(toolkit_version);
  metadata.set_cubin_sha256(Sha256Hex(cubin));
  return artifact;
}

}  // namespace kiln::testing
