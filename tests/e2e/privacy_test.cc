// A user's source and defines reach only that user and an admin.
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "cache/bundle.h"
#include "cache/packing.h"
#include "cache/redis.h"
#include "kiln/v1/sources.pb.h"
#include "tests/e2e/node.h"
#include "tests/support/test_redis.h"

namespace kiln::testing {
namespace {

namespace fs = std::filesystem;

// The compiler quotes the line with the comment in a warning.
absl::StatusOr<v1::CompileResponse> CompileSecret(const Node& node, const std::string& name,
                                                  const std::string& statement = "") {
  v1::CompileRequest request;
  request.set_source("#include \"own.h\"\nextern \"C\" __global__ void " + name +
                     "(int* p) { int unused; *p = 1; " + statement + " /* SECRET line */ }");
  v1::CompileRequest::Header& header = *request.add_headers();
  header.set_name("own.h");
  header.set_content("#define IN_A_HEADER SECRET_macro\n");
  request.add_defines("SEED=SECRET_value");
  return node.rpc().Call<v1::CompileResponse>("Sources/Compile", request);
}

std::vector<std::string> FilesWithSecrets(const std::string& directory) {
  std::vector<std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file() && ReadFile(entry.path()).find("SECRET") != std::string::npos) {
      files.push_back(entry.path());
    }
  }
  return files;
}

TEST(Privacy, WhatTheDaemonKeepsIsClosedToOthersWhoeverMadeItsFolder) {
  Node node({.command = {"sh", "-c", "umask 0 && exec \"$@\"", "sh", KilndPath()}, .start = false});
  fs::create_directory(node.state_dir());
  const auto expect_private = [&] {
    node.Start();
    Must(CompileSecret(node, "kernel"));
    EXPECT_EQ(fs::status(node.state_dir()).permissions() & fs::perms(0066), fs::perms::none);
    for (const auto& entry : fs::directory_iterator(node.state_dir())) {
      EXPECT_EQ(entry.status().permissions() & fs::perms(0077), fs::perms::none) << entry;
    }
    node.Kill();
  };
  expect_private();
  RunToEnd({"chmod", "-R", "go+rwX", node.state_dir()});
  expect_private();
}

TEST(Privacy, ASharedFolderKeepsItsModeAndAStrangersStoreIsRefused) {
  Node node({.start = false});
  WriteFile(node.state_dir() + "/notes", "");
  chmod(node.state_dir().c_str(), 0775);
  node.Start();
  EXPECT_EQ(fs::status(node.state_dir()).permissions(), fs::perms(0775));
  node.Stop();
  if (chown((node.state_dir() + "/store.db").c_str(), 50000, -1) != 0) {
    GTEST_SKIP() << "needs root, to give a file away";
  }
  EXPECT_THAT(RunKilnd(node.socket(), node.state_dir()), ExitsWith(1, "belongs to uid 50000"));
}

TEST(Privacy, NoSourceTextReachesTheLogABundleOrTheFleet) {
  const TestRedis server;
  const TempDir dir;
  WriteFile(dir / "key", "a secret that the nodes share\n");
  const Node node({.flags = {"--remote", "unix://" + server.socket(), "--remote-key-file",
                             dir / "key", "--remote-timeout-ms", "60000"}});
  EXPECT_THAT(CompileSecret(node, "kernel", "SECRET_name;"),
              FailsWith(StatusCode::kInvalidArgument, "SECRET_name"));
  const v1::CompileResponse compiled = Must(CompileSecret(node, "kernel"));
  EXPECT_THAT(Must(CompileSecret(node, "kernel")).log(), HasSubstr("SECRET line"));
  EXPECT_THAT(node.Log(), ::testing::AllOf(HasSubstr("compile_failed"), Not(HasSubstr("SECRET"))));

  const v1::ArtifactMetadata& metadata = compiled.artifact().metadata();
  WriteFile(dir / "bundle", Must(node.rpc().Export()));
  const auto bundle = Must(cache::Bundle::Open(UniqueFd(open((dir / "bundle").c_str(), O_RDONLY))));
  cache::Redis redis = Must(cache::Redis::Connect({server.socket()}, std::chrono::seconds(60)));
  const std::string name =
      "kiln:1:entry:" + metadata.source_key() + ":" + metadata.compiler_build();
  const std::string packed = Must(redis.Call({"GETRANGE", name, "32", "-1"})).value();
  for (const v1::Artifact& artifact : {bundle->Get({metadata.source_key()}).value(),
                                       Must(cache::Unpack(packed, metadata.source_key()))}) {
    EXPECT_TRUE(artifact.cubin() == compiled.artifact().cubin());
    EXPECT_THAT(artifact.SerializeAsString(), Not(HasSubstr("SECRET")));
  }

  Must(node.rpc().EvictAll());
  EXPECT_EQ(Must(CompileSecret(node, "kernel")).kernels(0).lowered_name(), "kernel");
  EXPECT_EQ(node.Stats().remote_hits(), 1);
}

TEST(Privacy, GcOfEverythingLeavesNoSourceOnTheDiskButKeepsPinnedCode) {
  const Node node;
  node.Get(128);
  Must(CompileSecret(node, "evicted"));
  Must(node.rpc().Pin(Must(CompileSecret(node, "pinned")).artifact().metadata().source_key()));
  WriteFile(node.state_dir() + "/store.db.damaged", "SECRET of an earlier store");
  EXPECT_GT(FilesWithSecrets(node.state_dir()).size(), 1);

  EXPECT_EQ(Must(node.rpc().EvictAll()).erased_sources(), 2);
  EXPECT_THAT(FilesWithSecrets(node.state_dir()), ::testing::IsEmpty());
  const auto history =
      Must(node.rpc().Call<v1::HistoryResponse>("Admin/History", v1::HistoryRequest()));
  EXPECT_EQ(history.entries_size(), 1);
  EXPECT_TRUE(Must(CompileSecret(node, "pinned")).artifact().cache_hit());
}

}  // namespace
}  // namespace kiln::testing
