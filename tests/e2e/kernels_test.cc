#include <filesystem>
#include <list>
#include <set>

#include "base/sha256.h"
#include "tests/e2e/node.h"

namespace kiln::testing {
namespace {

TEST(Kernels, EachBackEndGivesACubinOfItsOwnWithItsEntryAndRecipe) {
  const Node node;
  std::set<std::string> source_keys;
  for (const char* compiler : {"nvrtc", "nvrtc-no-pch", "nvcc"}) {
    v1::GetKernelRequest request;
    *request.mutable_key() = GemmKey(128);
    request.mutable_key()->set_compiler(compiler);
    const auto reply = Must(node.rpc().Call<v1::GetKernelResponse>("Kernels/GetKernel", request));
    const v1::ArtifactMetadata& metadata = reply.artifact().metadata();
    EXPECT_TRUE(reply.artifact().cubin().starts_with("\177ELF"));
    EXPECT_NE(reply.artifact().cubin().find(".text." + metadata.entry()), std::string::npos);
    EXPECT_EQ(metadata.cubin_sha256(), Sha256Hex(reply.artifact().cubin()));
    EXPECT_EQ(metadata.compiler(), compiler);
    EXPECT_GT(metadata.registers(), 0);
    EXPECT_GT(reply.variant().recipe().block_threads(), 0);
    source_keys.insert(metadata.source_key());
  }
  EXPECT_EQ(source_keys.size(), 3);
}

TEST(Kernels, SixtyFourProcessesAskingForOneColdKeyCauseOneCompile) {
  Node node({.workers = 1});
  node.FreezeWorkers();
  std::list<Process> clients;
  for (int i = 0; i < 64; ++i) {
    clients.emplace_back(std::vector<std::string>{E2E_CLIENT, node.socket(), "get", "128"},
                         node.dir() / std::to_string(i));
  }
  node.AwaitMisses(1 + 64);
  EXPECT_TRUE(node.Get(Node::kWarmN).cache_hit()) << "a hit needs no worker";
  node.ThawWorkers();
  for (Process& client : clients) EXPECT_EQ(client.Wait(), 0);
  EXPECT_EQ(node.Stats().compiles(), 1 + 1);
  const std::string digest = Sha256Hex(node.Get(128).cubin());
  for (int i = 0; i < 64; ++i) EXPECT_EQ(ReadFile(node.dir() / std::to_string(i)), digest);
}

TEST(Kernels, ARestartedOrKilledDaemonCompilesNothing) {
  Node node;
  const std::string first = node.Get(128).cubin();
  node.Restart();
  const std::string second = node.Get(256).cubin();
  node.Kill();
  node.Start();
  EXPECT_TRUE(node.Get(128).cubin() == first);
  EXPECT_TRUE(node.Get(256).cubin() == second);
  EXPECT_EQ(node.Stats().compiles(), 0);
  EXPECT_EQ(node.Stats().hits(), 2);
}

TEST(Kernels, AWorkersSecondCompileIsAPchHitAlsoAfterARestart) {
  Node node({.workers = 1});
  for (const int64_t n : {128, 512}) {
    if (node.Get(n).metadata().toolkit_version() < 12080) GTEST_SKIP() << "PCH needs CUDA 12.8";
    EXPECT_TRUE(node.Get(2 * n).metadata().used_pch());
    EXPECT_EQ(node.Stats().pch_hits(), 1);
    node.Restart();
  }
}

TEST(Kernels, AKeyCoversOnlyTheHeadersThatItsKernelIncludes) {
  Node node;
  const auto key_of = [&](const char* op) {
    v1::RequestKey key;
    key.set_op(op);
    key.set_parameters("n=128,k=256");
    return Must(node.rpc().Explain(key)).source_key();
  };
  const std::string gemm = key_of("gemm");
  const std::string prenorm = key_of("hc-prenorm");
  const std::string name = "kernels/families/hc_prenorm/policies.cuh";
  WriteFile(node.dir() / "headers/" + name, ReadFile(SOURCE_ROOT "/" + name) + "// A comment.\n");
  node.options().flags = {"--kernel-headers", node.dir() / "headers"};
  node.Restart();
  EXPECT_EQ(key_of("gemm"), gemm);
  EXPECT_NE(key_of("hc-prenorm"), prenorm);
}

TEST(Kernels, AChangedNestedHeaderGivesANewKeyAndNewCodeAndRevertingHitsTheOld) {
  Node node({.workers = 1});
  const v1::Artifact original = node.Get(128);
  const std::string name = "kernels/device/prelude.cuh";
  const std::string prelude = ReadFile(SOURCE_ROOT "/" + name);
  node.options().flags = {"--kernel-headers", node.dir() / "headers"};
  const auto get_with = [&](const std::string& header, int64_t n) {
    WriteFile(node.dir() / "headers/" + name, header);
    node.Restart();
    return node.rpc().Get(GemmKey(n));
  };

  const v1::Artifact changed =
      Must(get_with(prelude + "extern \"C\" __global__ void added_kernel() {}\n", 128));
  EXPECT_NE(changed.metadata().source_key(), original.metadata().source_key());
  EXPECT_FALSE(changed.metadata().used_pch());
  EXPECT_NE(changed.cubin().find("added_kernel"), std::string::npos);
  EXPECT_NE(node.Get(256).cubin().find("added_kernel"), std::string::npos) << "from the new PCH";

  // The log is far longer than a gRPC status can carry.
  std::string broken = prelude;
  for (int i = 0; i < 90; ++i)
    broken += "int \u00e9\u00e9" + std::to_string(i) + " = undefined_" + std::string(200, 'x') +
              std::to_string(i) + ";\n";
  EXPECT_THAT(get_with(broken, 128), FailsWith(StatusCode::kAborted, "prelude.cuh"));
  EXPECT_EQ(node.Stats().entries(), 3);

  const v1::Artifact reverted = Must(get_with(prelude, 128));
  EXPECT_TRUE(reverted.cache_hit());
  EXPECT_TRUE(reverted.cubin() == original.cubin());
}

TEST(Kernels, AMovedInstallAndALinkedToolkitGiveTheSameKeys) {
  namespace fs = std::filesystem;
  Node node;
  node.Get(128);
  fs::copy_file(KilndPath(), node.dir() / "kilnd");
  fs::create_directory(node.dir() / "cuda");
  fs::create_directory_symlink(fs::canonical(NVRTC_LIBRARY).parent_path(), node.dir() / "cuda/lib");
  node.options().command = {node.dir() / "kilnd"};
  // Here it has NVRTC and nothing else: no nvcc, no gcc and no home.
  node.options().flags = {"--toolkit", node.dir() / "cuda"};
  node.options().environment = {"PATH=", "HOME"};
  node.Restart();
  EXPECT_TRUE(node.Get(128).cache_hit());
  EXPECT_FALSE(node.Get(256).cache_hit());
  v1::RequestKey key = GemmKey(128);
  key.set_compiler("nvcc");
  EXPECT_THAT(node.rpc().Get(key), FailsWith(StatusCode::kFailedPrecondition, "NVCC"));
}

TEST(Kernels, NoTargetGetsWhatWasPlannedForAnother) {
  const Node node;
  const auto targets = [] {
    std::vector<v1::RequestKey> keys(4, GemmKey(2112, 128));
    keys[1].set_sm_count(112);
    keys[2].set_sm_count(78);
    keys[3].set_arch("8.9");
    for (v1::RequestKey& key : keys) key.mutable_shape()->set_k(7168);
    return keys;
  }();
  std::set<std::string> recipes;
  for (const v1::RequestKey& key : targets) {
    const v1::ExplainResponse explained = Must(node.rpc().Explain(key));
    EXPECT_EQ(explained.SerializeAsString(), Must(Node().rpc().Explain(key)).SerializeAsString())
        << "a daemon that has seen no other target answers the same";
    recipes.insert(explained.variant().recipe().SerializeAsString());
  }
  EXPECT_EQ(recipes.size(), targets.size());
  EXPECT_EQ(Must(node.rpc().Get(targets[0])).metadata().arch(), "sm_90a");
  const v1::Artifact ada = Must(node.rpc().Get(targets[3]));
  EXPECT_EQ(ada.metadata().arch(), "sm_89");
  EXPECT_FALSE(ada.cache_hit());
}

TEST(Kernels, AfterAPrewarmNoMMisses) {
  const Node node;
  const Rpc rpc = node.rpc();
  const v1::GetPlanResponse plan = Must(rpc.Prewarm(GemmKey(512), 1, 2048));
  EXPECT_EQ(plan.artifacts(0).cubin(), "");
  int64_t m = 1;
  for (const v1::GetPlanResponse::Segment& segment : plan.segments()) {
    for (; m <= std::min<int64_t>(segment.range().last(), 2048); ++m) {
      const v1::Artifact artifact = Must(rpc.Get(GemmKey(512, m)));
      ASSERT_EQ(artifact.metadata().source_key(),
                plan.artifacts(static_cast<int>(segment.artifact())).metadata().source_key());
    }
  }
  EXPECT_EQ(rpc.Stats().hits(), 2048);
  EXPECT_EQ(rpc.Stats().compiles(), plan.artifacts_size());
}

// On a GPU of two SMs, a narrow problem has a plan of few cubins.
v1::GetPlanRequest SmallPlan() {
  v1::GetPlanRequest request;
  *request.mutable_key() = GemmKey(16);
  request.mutable_key()->set_arch("sm_89");
  request.mutable_key()->set_sm_count(2);
  return request;
}

int64_t CubinsOf(const v1::GetPlanResponse& plan) {
  std::set<uint32_t> cubins;
  for (const auto& segment : plan.segments()) cubins.insert(segment.artifact());
  return std::ssize(cubins);
}

TEST(Kernels, ALaunchThatWaitsStartsTheRestOfItsPlan) {
  const Node node;
  const v1::GetPlanRequest request = SmallPlan();
  const auto plan = Must(node.rpc().Call<v1::GetPlanResponse>("Kernels/GetPlan", request));
  ASSERT_GT(CubinsOf(plan), 1);
  v1::FetchOptions options;
  options.set_on_launch_path(true);
  v1::RequestKey forced = request.key();
  forced.set_force_tile("mma");
  Must(node.rpc().Get(request.key()));
  Must(node.rpc().Get(forced, options));
  EXPECT_EQ(node.SettledStats().compiles(), 1);

  EXPECT_TRUE(Must(node.rpc().Get(request.key(), options)).cache_hit());
  EXPECT_EQ(node.SettledStats().entries(), CubinsOf(plan));
  Must(node.rpc().EvictAll());
  Must(node.rpc().Get(request.key(), options));
  EXPECT_EQ(node.SettledStats().entries(), CubinsOf(plan));
  EXPECT_EQ(node.Stats().misses(), 2);
}

TEST(Kernels, AnAnnouncementIsAnsweredAtOnceThenCompiledAndRemembered) {
  Node node({.workers = 1});
  node.FreezeWorkers();
  v1::GetPlanRequest request = SmallPlan();
  request.set_announce(true);
  const auto plan = Must(node.rpc().Call<v1::GetPlanResponse>("Kernels/GetPlan", request));
  EXPECT_EQ(plan.artifacts_size(), 0);
  node.ThawWorkers();
  EXPECT_EQ(node.SettledStats().compiles(), 1 + CubinsOf(plan));
  const auto history =
      Must(node.rpc().Call<v1::HistoryResponse>("Admin/History", v1::HistoryRequest()));
  EXPECT_EQ(history.entries(0).key().arch(), "sm_89");
  EXPECT_EQ(history.entries(0).range().last(), 1 << 30);
}

TEST(Kernels, ExplainShowsWhatWasHashedAndCompilesNothing) {
  const Node node;
  v1::RequestKey key = GemmKey(128);
  key.set_arch("9.0");
  key.set_dtype("E4M3");
  key.set_compiler(" NVRTC ");
  const v1::ExplainResponse cold = Must(node.rpc().Explain(key));
  EXPECT_FALSE(cold.cached());
  EXPECT_EQ(node.Stats().compiles(), 0);
  EXPECT_EQ(cold.key().arch(), "sm_90a");
  EXPECT_THAT(cold.DebugString(), HasSubstr("header kernels/device/prelude.cuh"));
  EXPECT_EQ(node.Get(128).metadata().source_key(), cold.source_key());
  EXPECT_TRUE(Must(node.rpc().Explain(key)).cached());
}

TEST(Kernels, BadRequestsAreRefusedByNameBeforeAnyCompile) {
  const Node node;
  const Rpc rpc = node.rpc();
  const auto invalid = [](const char* text) {
    return FailsWith(StatusCode::kInvalidArgument, text);
  };
  EXPECT_THAT(rpc.Get(GemmKey(INT64_MAX)), invalid("9223372036854775807"));
  EXPECT_THAT(rpc.Get(GemmKey(128, -1)), invalid("-1"));
  EXPECT_THAT(rpc.Prewarm(GemmKey(128), 1, INT64_MAX), invalid("outside 0..1073741824"));
  EXPECT_THAT(rpc.Prewarm(GemmKey(128), 9, 8), invalid("backwards"));
  v1::RequestKey key = GemmKey(128);
  key.set_compiler("gcc");
  EXPECT_THAT(rpc.Get(key), invalid(R"(compiler "gcc")"));
  key.set_gpu_model(std::string(1 << 20, 'x'));
  EXPECT_THAT(rpc.Get(key), invalid("gpu_model"));
  key.set_gpu_model(std::string(33 << 20, 'x'));
  EXPECT_THAT(rpc.Get(key), FailsWith(StatusCode::kResourceExhausted, "larger than max"));

  v1::FetchOptions options;
  options.set_driver_version(11040);
  const auto refused = rpc.Get(GemmKey(128), options);
  EXPECT_THAT(refused, FailsWith(StatusCode::kFailedPrecondition, "driver supports CUDA 11.4"));
  EXPECT_THAT(refused, FailsWith(StatusCode::kFailedPrecondition, "kilnd's CUDA 1"));
  EXPECT_EQ(rpc.Stats().compiles(), 0);
}

TEST(Kernels, ReflectionListsTheServices) {
  const std::string list_services("\x3a\x00", 2);
  const std::string reply = Must(Node().rpc().CallRaw(
      "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", list_services));
  for (const char* name : {"kiln.v1.Kernels", "kiln.v1.Admin", "grpc.reflection"}) {
    EXPECT_THAT(reply, HasSubstr(name));
  }
}

}  // namespace
}  // namespace kiln::testing
