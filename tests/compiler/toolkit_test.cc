#include "daemon/compiler/toolkit.h"

#include <cstdlib>
#include <optional>

#include "base/sha256.h"
#include "daemon/compiler/cores.h"
#include "daemon/compiler/file_digests.h"
#include "tests/compiler/fixture.h"

namespace kiln::compiler {
namespace {

namespace fs = std::filesystem;
constexpr auto kUnusable = absl::StatusCode::kFailedPrecondition;

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

// Links the real NVRTC into `directory`.
void InstallNvrtc(const fs::path& directory) {
  fs::create_directories(directory);
  for (const auto& file :
       fs::directory_iterator(fs::path(FindToolkit("").nvrtc_library).parent_path())) {
    if (file.path().filename().string().starts_with("libnvrtc")) {
      fs::create_symlink(file, directory / file.path().filename());
    }
  }
}

}  // namespace

TEST_F(CompilerTest, PipWheelAloneCompilesWithTheToolkitsBuild) {
  const std::string build = Must(compiler().Identify(Backend::kNvrtc)).build;
  InstallNvrtc(dir_ / "venv [1]/lib/python3.12/site-packages/nvidia/cu13/lib");
  const ScopedVariable path("PATH", "");
  Restart();
  options_.toolkit = dir_ / "venv [1]";
  MustCompile(ScaleJob(1));
  EXPECT_EQ(Must(compiler().Identify(Backend::kNvrtc)).build, build);
  EXPECT_THAT(compiler().Compile(ScaleJob(1, Backend::kNvcc)),
              FailsWith(kUnusable, "none was found"));
}

TEST_F(CompilerTest, NvccWithoutGccSaysSo) {
  options_.toolkit = fs::path(FindToolkit("").nvcc).parent_path().parent_path();
  const ScopedVariable path("PATH", "");
  EXPECT_THAT(compiler().Identify(Backend::kNvcc), FailsWith(kUnusable, "needs gcc"));
}

TEST_F(CompilerTest, NoCompilerNamesThePlaceAndTheVersionNeeded) {
  options_.toolkit = dir_ / "nothing";
  EXPECT_THAT(compiler().Identify(Backend::kNvrtc),
              FailsWith(kUnusable, "NVRTC 12.1 or later is needed, and none was found in " +
                                       options_.toolkit));
  EXPECT_THAT(compiler().Compile(ScaleJob(1)), FailsWith(kUnusable, "none was found"));
}

TEST_F(CompilerTest, DamagedLibraryIsNamed) {
  testing::WriteFile(dir_ / "lib64/libnvrtc.so.13", "not a library");
  options_.toolkit = dir_.path();
  EXPECT_THAT(compiler().Identify(Backend::kNvrtc), FailsWith(kUnusable, "lib64/libnvrtc.so.13"));
}

TEST_F(CompilerTest, TooOldNvrtcNamesBothVersions) {
  options_.toolkit = OLD_TOOLKITS "/11080";
  EXPECT_THAT(compiler().Identify(Backend::kNvrtc),
              FailsWith(kUnusable, "is NVRTC 11.8, and 12.1 or later is needed"));
}

TEST_F(CompilerTest, NvrtcBeforePchWorksWithoutAndSaysSo) {
  const std::string build = Must(compiler().Identify(Backend::kNvrtc)).build;
  Restart();
  options_.toolkit = OLD_TOOLKITS "/12030";
  const Identity identity = Must(compiler().Identify(Backend::kNvrtc));
  EXPECT_NE(identity.build, build);
  EXPECT_EQ(identity.caveat, "NVRTC 12.3 compiles without precompiled headers, which need 12.8");
  MustCompile(ScaleJob(1));
  EXPECT_FALSE(MustCompile(ScaleJob(2)).used_pch);
}

TEST_F(CompilerTest, FlagsInTheEnvironmentReachNoCompiler) {
  const ScopedVariable nvcc("NVCC_PREPEND_FLAGS", "-Dscale=renamed");
  const ScopedVariable nvrtc("NVRTC_APPEND_FLAGS", "-Dscale=renamed");
  for (const Backend backend : {Backend::kNvrtc, Backend::kNvcc}) {
    EXPECT_EQ(MustCompile(ScaleJob(1, backend)).kernels.at(0).name, "scale");
  }
}

TEST(FindToolkit, PrefersTheFlagToCudaHomeAndGathersSplitWheels) {
  const testing::TempDir dir;
  for (const char* file : {"home/lib64/libnvrtc.so.9", "home/lib64/libnvrtc.so.13",
                           "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
                           "site/nvidia/cuda_runtime/include/cuda_fp16.h"}) {
    testing::WriteFile(dir / file, "");
  }
  const ScopedVariable home("CUDA_HOME", dir / "home");
  EXPECT_EQ(FindToolkit("").nvrtc_library, dir / "home/lib64/libnvrtc.so.13");
  const Toolkit wheels = FindToolkit(dir / "site");
  EXPECT_EQ(wheels.nvrtc_library, dir / "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12");
  EXPECT_THAT(wheels.include_directories,
              ::testing::ElementsAre(dir / "site/nvidia/cuda_runtime/include"));
}

TEST(FileDigests, RemembersAcrossRestartsOnlyWhatHasSettled) {
  const testing::TempDir dir;
  const std::string file = dir / "a \"file\"";
  const auto digest_after_restart = [&](const std::string& content, const FileStamp& stamp) {
    testing::WriteFile(file, content);
    FileDigests digests(dir / "memo");
    std::string digest = Must(digests.Digest(file, stamp));
    digests.Save();
    return digest;
  };
  const FileStamp fresh = FileStamp::Of(dir.path());
  FileStamp old = fresh;
  old.changed_ns -= 60'000'000'000;
  EXPECT_FALSE(FileStamp::Of(testing::TempDir().path()).Settled());
  EXPECT_EQ(digest_after_restart("one", old), Sha256Hex("one"));
  EXPECT_EQ(digest_after_restart("two", old), Sha256Hex("one")) << "the file was read again";
  testing::WriteFile(dir / "memo", testing::ReadFile(dir / "memo") + "damage");
  EXPECT_EQ(digest_after_restart("two", old), Sha256Hex("two"));
  EXPECT_EQ(digest_after_restart("six", fresh), Sha256Hex("six"));
}

TEST(CgroupCores, TakesTheTightestAncestorOfEitherVersion) {
  const testing::TempDir mount;
  testing::WriteFile(mount / "pod/cpu.max", "250000 100000\n");
  testing::WriteFile(mount / "pod/container/cpu.max", "800000 100000\n");
  testing::WriteFile(mount / "free/cpu.max", "max 100000\n");
  EXPECT_EQ(CgroupCores("0::/pod/container\n", mount.path()), 3);
  EXPECT_EQ(CgroupCores("0::/free\n", mount.path()), std::nullopt);

  // A container sees its own group at the mount, under a path that is the host's.
  testing::WriteFile(mount / "cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  testing::WriteFile(mount / "cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CgroupCores("5:cpuset:/x\n3:cpu,cpuacct:/docker/abc\n", mount.path()), 1);
}

}  // namespace kiln::compiler
