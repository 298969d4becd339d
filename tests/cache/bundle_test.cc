#include <fcntl.h>

#include "tests/cache/bundle_bytes.h"
#include "tests/cache/common.h"

namespace kiln::cache {
namespace {

std::string WriteBundle(const std::vector<v1::Artifact>& artifacts) {
  std::string bytes;
  BundleWriter writer([&](absl::string_view piece) {
    bytes.append(piece.data(), piece.size());
    return absl::OkStatus();
  });
  for (const v1::Artifact& artifact : artifacts) Must(writer.Add(artifact));
  Must(writer.Finish());
  EXPECT_EQ(writer.bytes(), bytes.size());
  return bytes;
}

TEST(Bundle, ServesAnyBuildThatTheDriverLoadsAndPrefersTheNodesOwn) {
  const v1::Artifact older = SampleArtifact("key", 1000, "older", 12080);
  const v1::Artifact newer = SampleArtifact("key", 1000, "newer", 13000);
  const auto bundle = Must(OpenBundleBytes(WriteBundle({older, newer})));
  EXPECT_EQ(bundle->Get({"key", "older"}).value().cubin(), older.cubin());
  EXPECT_EQ(bundle->Get({"key", "newer"}).value().cubin(), newer.cubin());
  EXPECT_EQ(bundle->Get({"key", "a third"}).value().cubin(), newer.cubin());
  EXPECT_EQ(bundle->Get({"key", "newer", 12040}).value().cubin(), older.cubin());
  EXPECT_FALSE(bundle->Get({"key", "", 11080}));
  EXPECT_FALSE(bundle->Get({"another key"}));
  EXPECT_EQ(Must(OpenBundleBytes(WriteBundle({})))->index().entries_size(), 0);
}

TEST(Bundle, EveryFlippedByteAndEveryCutIsRefused) {
  const std::string sound = WriteBundle({SampleArtifact("a", 100), SampleArtifact("b", 100)});
  for (size_t at = 0; at < sound.size(); ++at) {
    std::string flipped = sound;
    flipped[at] ^= 1;
    EXPECT_FALSE(OpenBundleBytes(flipped).ok()) << at;
    EXPECT_FALSE(OpenBundleBytes(sound.substr(0, at)).ok()) << at;
    if (at < sound.size() - 64) {
      EXPECT_FALSE(OpenBundleBytes(WithRightChecksum(flipped)).ok()) << at;
    }
  }
}

TEST(Bundle, SaysWhyItIsRefused) {
  std::string bytes = WriteBundle({SampleArtifact("key")});
  EXPECT_THAT(OpenBundleBytes(bytes + "\n"), FailsWith(StatusCode::kDataLoss, "checksum"));
  EXPECT_THAT(OpenBundleBytes("m,n,k\n"), FailsWith(StatusCode::kInvalidArgument, "not a Kiln"));
  bytes[8] = 2;
  EXPECT_THAT(OpenBundleBytes(WithRightChecksum(bytes)),
              FailsWith(StatusCode::kUnimplemented, "version 2 and this kilnd reads version 1"));
}

TEST(Bundle, AFileOverwrittenWhileItIsServedGivesMisses) {
  const TempDir dir;
  testing::WriteFile(dir / "bundle", WriteBundle({SampleArtifact("key")}));
  const auto bundle = Must(Bundle::Open(UniqueFd(open((dir / "bundle").c_str(), O_RDONLY))));
  EXPECT_TRUE(bundle->Get({"key"}));
  testing::WriteFile(dir / "bundle", WriteBundle({SampleArtifact("yek")}));
  EXPECT_FALSE(bundle->Get({"key"}));
  testing::WriteFile(dir / "bundle", "");
  EXPECT_FALSE(bundle->Get({"key"}));
}

}  // namespace
}  // namespace kiln::cache
