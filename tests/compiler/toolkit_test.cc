#include "daemon/compiler/toolkit.h"

#include <cstdlib>
#include <optional>

#include "base/sha256.h"
#include "daemon/compiler/cores.h"
#include "daemon/compiler/file_digests.h"
#include "tests/compiler/fixture.h"
#include "tests/support/process.h"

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

TEST_F(CompilerTest, NvccThatCannotAssembleItsOwnOutputIsUnusable) {
  testing::WriteFile(dir_ / "bin/nvcc", "#!/bin/sh\nexec " + FindToolkit("").nvcc +
                                            " -Xptxas=--from-a-newer-cuda \"$@\"\n");
  fs::permissions(dir_ / "bin/nvcc", fs::perms::owner_all);
  options_.toolkit = dir_.path();
  EXPECT_THAT(compiler().Identify(Backend::kNvcc), FailsWith(kUnusable, "does not run: ptxas"));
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
  EXPECT_THAT(
      identity.caveat,
      ::testing::EndsWith("NVRTC 12.3 compiles without precompiled headers, which need 12.8"));
  MustCompile(ScaleJob(1));
  EXPECT_FALSE(MustCompile(ScaleJob(2)).used_pch);
}

TEST_F(CompilerTest, TargetNewerThanTheToolkitNamesTheVersionToInstall) {
  options_.toolkit = OLD_TOOLKITS "/12030";
  Job job = ScaleJob(1);
  job.arch = "sm_100a";
  EXPECT_THAT(compiler().Compile(job),
              FailsWith(kUnusable, "NVRTC 12.3 cannot compile for sm_100a, which needs CUDA 12.8"));
}

TEST_F(CompilerTest, DamagedOldOrHeaderlessNvrtcHidesNoWholeOne) {
  const Toolkit whole = FindToolkit("");
  const Identity expected = Must(compiler().Identify(Backend::kNvrtc));
  testing::WriteFile(dir_ / "damaged/lib/libnvrtc.so.13", "not a library");
  fs::create_directory(dir_ / "old");
  fs::create_directory_symlink(OLD_TOOLKITS "/11080/lib", dir_ / "old/lib");
  for (const std::string root : {"damaged", "old"}) {
    fs::create_directory_symlink(whole.include_directories.at(0), dir_ / root + "/include");
  }
  InstallNvrtc(dir_ / "headerless/lib");
  const ScopedVariable second("CUDA_PATH", whole.root);
  for (const char* root : {"damaged", "old", "headerless"}) {
    const ScopedVariable first("CUDA_HOME", dir_ / root);
    Restart();
    const Identity identity = Must(compiler().Identify(Backend::kNvrtc));
    EXPECT_EQ(identity.build, expected.build) << root;
    EXPECT_EQ(identity.toolkit_headers, expected.toolkit_headers) << root;
  }
}

TEST_F(CompilerTest, ToolkitThatTheDriverCanLoadIsPreferred) {
  if (Must(compiler().Identify(Backend::kNvrtc)).toolkit_version < 13000)
    GTEST_SKIP() << "needs CUDA 13";
  const ScopedVariable first("CUDA_HOME", FindToolkit("").root);
  const ScopedVariable second("CUDA_PATH", OLD_TOOLKITS "/12030");
  const ScopedVariable driver("LD_LIBRARY_PATH", OLD_TOOLKITS "/driver");
  Restart();
  EXPECT_EQ(Must(compiler().Identify(Backend::kNvrtc)).toolkit_version, 12030);
}

TEST_F(CompilerTest, FollowsAToolkitThatIsReplacedRemovedAndInstalledAgain) {
  options_.toolkit = dir_ / "toolkit";
  const fs::path lib = dir_ / "toolkit/lib";
  InstallNvrtc(lib);
  const std::string first_build = MustCompile(ScaleJob(1)).binaries;

  fs::remove_all(lib);
  fs::create_directory_symlink(OLD_TOOLKITS "/12030/lib", lib);
  const Identity replaced = Must(compiler().Identify(Backend::kNvrtc));
  EXPECT_EQ(replaced.toolkit_version, 12030);
  EXPECT_NE(replaced.build, first_build);
  EXPECT_EQ(MustCompile(ScaleJob(1)).binaries, replaced.build);

  fs::remove(lib);
  EXPECT_THAT(compiler().Identify(Backend::kNvrtc), FailsWith(kUnusable, "none was found"));

  InstallNvrtc(lib);
  ASSERT_TRUE(testing::Eventually([&] { return compiler().Identify(Backend::kNvrtc).ok(); }));
  EXPECT_EQ(MustCompile(ScaleJob(1)).binaries, first_build);
}

TEST(MissingHeaders, NamesTheWheelsUntilThoseOfANewerCudaSupplyThem) {
  const testing::TempDir dir;
  testing::WriteFile(dir / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "");
  testing::WriteFile(dir / "nvidia/cuda_runtime/include/cuda_fp16.h", "");
  EXPECT_THAT(MissingHeaders(FindToolkit(dir.path())),
              ::testing::EndsWith("pip install nvidia-cuda-cccl nvidia-cuda-crt"));
  testing::WriteFile(dir / "nvidia/cu13/include/cccl/cub/cub.cuh", "");
  testing::WriteFile(dir / "nvidia/cu13/include/crt/mma.h", "");
  EXPECT_EQ(MissingHeaders(FindToolkit(dir.path())), "");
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

TEST(FenceFileTimes, PartsTheEditsBeforeItFromThoseAfter) {
  const testing::TempDir dir;
  const auto edit = [&](const std::string& name) {
    testing::WriteFile(dir / name, "text");
    return FileStamp::Of(dir / name).changed_ns;
  };
  for (int round = 0; round < 10; ++round) {
    edit("old");  // The kernel stamps a file exactly only if its last stamp has been read.
    const int64_t before = edit("old");
    const int64_t fence = FenceFileTimes();
    EXPECT_LE(before, fence);
    EXPECT_GT(edit("new" + std::to_string(round)), fence);
  }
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
