#include <gmock/gmock.h>

#include <functional>
#include <set>

#include "base/log.h"
#include "base/lru_cache.h"
#include "base/network_file_systems.h"
#include "daemon/build/keyed_job.h"
#include "tests/support/temp_dir.h"

namespace kiln::daemon {
namespace {

TEST(KeyInputs, EveryPartOfAJobChangesItsKey) {
  using compiler::Job;
  const auto with_headers = [](const compiler::Headers& headers) {
    return [headers](Job& job) { job.headers = std::make_shared<compiler::Headers>(headers); };
  };
  const std::vector<std::function<void(Job&)>> changes = {
      [](Job&) {},
      [](Job& job) { job.backend = compiler::Backend::kNvcc; },
      [](Job& job) { job.backend = compiler::Backend::kNvrtcNoPch; },
      [](Job& job) { job.arch = "sm_120a"; },
      [](Job& job) { job.prefix = "x"; },
      [](Job& job) { job.body = "x"; },
      [](Job& job) { job.entry = "x"; },
      [](Job& job) { job.options = {"--use_fast_math"}; },
      [](Job& job) { job.defines["N"] = "1"; },
      [](Job& job) { job.kernels = {"x"}; },
      [](Job& job) { job.preamble = compiler::Preamble::kAsNvcc; },
      [](Job& job) { job.preamble = compiler::Preamble::kNative; },
      [](Job& job) { job.preamble = compiler::Preamble::kNone; },
      [](Job& job) { job.file_name = "x.cu"; },
      [](Job& job) { job.libraries = {{.digest = "x"}}; },
      [](Job& job) { job.outputs.ptx = true; },
      [](Job& job) { job.outputs.parameter_bytes = true; },
      with_headers({{"a", "b"}}),
      with_headers({{"a", "c"}}),
      with_headers({{"ab", ""}}),
  };
  std::set<std::string> keys;
  for (const auto& change : changes) {
    Job job = {.arch = "sm_90a"};
    change(job);
    keys.insert(cache::SourceKey(KeyInputs(job, HeadersDigest(*job.headers))));
  }
  EXPECT_EQ(keys.size(), changes.size());
}

TEST(Log, AClientsTextForgesNoFieldOrLine) {
  ::testing::internal::CaptureStderr();
  log::Info("asked", {{"text", "a\" admin=true\nlevel=error \x1b[2J {}"}, {"n", 7}, {"none", ""}});
  EXPECT_THAT(
      ::testing::internal::GetCapturedStderr(),
      ::testing::EndsWith(
          R"( level=info event=asked text="a\" admin=true\nlevel=error \033[2J {}" n=7 none="")"
          "\n"));
}

TEST(NetworkFileSystems, ARootlessContainersFuseIsLocalAndSshfsIsNot) {
  const testing::TempDir dir;
  struct stat about {};
  ASSERT_EQ(stat(dir.path().c_str(), &about), 0);
  const auto is_local = [&](const char* type) {
    testing::WriteFile(
        dir / "mountinfo",
        absl::StrCat("20 1 999:999 / /other rw - fuseblk /dev/sdb1 rw\n21 1 ", major(about.st_dev),
                     ":", minor(about.st_dev), " / / rw shared:1 - ", type, " source rw\n"));
    return IsLocalFuse(dir.path().c_str(), (dir / "mountinfo").c_str());
  };
  EXPECT_TRUE(is_local("fuse.fuse-overlayfs"));
  EXPECT_FALSE(is_local("fuse.sshfs"));
}

TEST(LruCache, ForgetsTheLeastRecentlyUsedBeyondItsWeight) {
  LruCache<int> cache(10);
  cache.Insert("a", 1, 4);
  cache.Insert("b", 2, 4);
  cache.Insert("b", 3, 4);
  EXPECT_EQ(cache.Find("a"), 1);
  cache.Insert("c", 4, 4);
  EXPECT_EQ(cache.Find("b"), std::nullopt);
  cache.Insert("too heavy", 5, 11);
  EXPECT_EQ(cache.Find("too heavy"), std::nullopt);
  EXPECT_EQ(cache.Find("a"), 1);
  EXPECT_EQ(cache.Find("c"), 4);
}

}  // namespace
}  // namespace kiln::daemon
