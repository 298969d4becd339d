#include <csignal>
#include <filesystem>
#include <future>

#include "tests/cli/commands/cli_test.h"

namespace kiln::testing {
namespace {

TEST_F(CliTest, BadUsageExitsWithTwo) {
  EXPECT_THAT(Kiln({}), Fails(2, "prewarm"));
  EXPECT_THAT(Kiln({"fetch"}), Fails(2, "fetch"));
  EXPECT_THAT(Kiln({"get"}), Fails(2, "--shape"));
  EXPECT_THAT(Kiln({"get", "--shape", "64x128"}), Fails(2, "MxNxK"));
  EXPECT_THAT(Kiln({"get", "--shape", "1..9x128x128"}), Fails(2, "not a range"));
  EXPECT_THAT(Kiln({"get", "--shape", "64x128x128", "--dtype", "fp7"}), Fails(2, "fp7"));
  EXPECT_THAT(Kiln({"prewarm"}), Fails(2, "shapes file"));
  EXPECT_THAT(Kiln({"gc", "--max-size", "lots"}), Fails(2, "not a size"));
  EXPECT_THAT(Kiln({"get", "--help"}).out, HasSubstr("--socket"));
}

TEST_F(CliTest, AnAbsentDaemonIsNamed) {
  daemon_.Stop();
  EXPECT_THAT(Kiln({"stats"}), Fails(1, "no daemon at " + daemon_.socket()));
  EXPECT_THAT(Kiln({"--socket", "other.sock", "ls"}), Fails(1, "no daemon at other.sock"));
  const KilnResult doctor = Kiln({"doctor"});
  EXPECT_THAT(doctor, Fails(1, "1 check failed"));
  EXPECT_THAT(doctor.out, HasSubstr("start kilnd"));
}

TEST_F(CliTest, AFrozenDaemonCostsOneTimeout) {
  daemon_.process().Signal(SIGSTOP);
  EXPECT_THAT(Kiln({"prewarm", HEADLINE_PATH, "--timeout", "0.2"}), Fails(1, "the daemon at"));
}

TEST_F(CliTest, GetWritesACubinThatAnySpellingFindsAgain) {
  const KilnResult first = Kiln({"get", "--shape", "64x256x256", "-o", "a.cubin"});
  EXPECT_THAT(first.out, AllOf(HasSubstr("miss"), HasSubstr(" UTC by nvrtc")));
  EXPECT_THAT(first.err, HasSubstr("assuming sm_90a with 132 SMs"));
  EXPECT_EQ(Read("a.cubin").substr(0, 4), "\177ELF");

  const auto second = KilnJson(
      {"get", "--shape", "64x256x256", "--arch", "9.0", "--dtype", "E4M3", "-o", "b.cubin"});
  EXPECT_EQ(second["artifact"]["cache_hit"], true);
  EXPECT_EQ(Read("b.cubin"), Read("a.cubin"));
  EXPECT_EQ(Stat("compiles"), 1);
  EXPECT_EQ(Stat("hits"), 1);
  EXPECT_EQ(Stat("misses"), 1);

  const std::string key = second["artifact"]["metadata"]["source_key"];
  EXPECT_THAT(Kiln({"ls"}).out, HasSubstr(key.substr(0, 12)));
  EXPECT_THAT(Kiln({"explain", "--shape", "64x256x256"}).out,
              AllOf(HasSubstr(key), HasSubstr("(chosen)")));
  EXPECT_THAT(Kiln({"get", "--shape", "64x256x256", "-o", "no/folder"}),
              Fails(1, "cannot write no/folder"));
}

TEST_F(CliTest, EveryLaunchOfALayerIsShown) {
  EXPECT_THAT(Kiln({"explain", "--op", "linear", "--shape", "8x128x128"}).out,
              HasSubstr("0 B of shared memory; then "));
  const std::string got = Kiln({"get", "--op", "linear", "--shape", "8x128x128"}).out;
  EXPECT_THAT(got, HasSubstr("kiln_quantise_x, then kiln_linear_"));
  EXPECT_THAT(got, HasSubstr("; the first entry has "));
}

TEST_F(CliTest, TheLocalGpuIsTheDefaultTargetOfItsOwnArch) {
  const Strings gpu = WithGpu({"KILN_FAKE_SMS=114", "KILN_FAKE_GPU_NAME=Card"});
  const auto local = KilnJson({"explain", "--shape", "1x128x128", "--arch", "sm90"}, gpu)["key"];
  EXPECT_EQ(local["sm_count"], 114);
  EXPECT_EQ(local["gpu_model"], "Card");
  const auto other = KilnJson({"explain", "--shape", "1x128x128", "--arch", "sm_89"}, gpu)["key"];
  EXPECT_NE(other["sm_count"], 114);
  EXPECT_NE(other["gpu_model"], "Card");
}

TEST_F(CliTest, ATileIsForcedByFlagOrVariable) {
  const std::string slowest =
      KilnJson({"explain", "--shape", "64x256x256"})["candidates"].back()["name"];
  EXPECT_EQ(KilnJson({"explain", "--shape", "64x256x256"},
                     {"KILN_FORCE_TILE=" + slowest})["variant"]["name"],
            slowest);
  EXPECT_THAT(Kiln({"explain", "--shape", "64x256x256", "--force-tile", "1x1x1"}),
              Fails(2, "128x128x128"));
}

TEST_F(CliTest, PrewarmNamesBadRowsBeforeAnythingCompiles) {
  Write("shapes.csv", "m,n,k,dtype\n64,256,256,fp8\n64,256,256,fp7\n64,99999999999,256\n");
  EXPECT_THAT(Kiln({"prewarm", "shapes.csv"}).err,
              AllOf(HasSubstr("shapes.csv, line 3"), HasSubstr("fp7"), HasSubstr("line 4")));
  Write("split.csv", "m,n,k,note\n1,024,4096,7168\n");
  EXPECT_THAT(Kiln({"prewarm", "split.csv"}), Fails(2, "line 2: n is \"024\", which could be"));
  EXPECT_THAT(Kiln({"prewarm", "absent.csv"}), Fails(1, "absent.csv"));
  EXPECT_THAT(Kiln({"prewarm", "/dev/zero"}), Fails(1, "longer than"));

  const auto problems = KilnJson({"prewarm", HEADLINE_PATH, "--dry-run"})["problems"];
  ASSERT_EQ(problems.size(), 18);
  EXPECT_EQ(problems[0]["op"], "gemm");
  EXPECT_EQ(problems[0]["dtype"], "fp8");
  EXPECT_EQ(problems[0]["n"], 2112);
  EXPECT_EQ(problems[0]["k"], 7168);
  EXPECT_EQ(problems[0]["groups"], 1);
  EXPECT_EQ(Stat("compiles"), 0);
}

TEST_F(CliTest, PrewarmFillsARangeAndHistoryRefillsIt) {
  Write("shapes.csv",
        "\xef\xbb\xbfOur shapes\r\nK;N;M;DType\r\n256;256;1..16;FP8\r\n256;256;8;bf16\r\n");
  const auto cold = KilnJson({"prewarm", "shapes.csv"});
  EXPECT_GE(cold["compiled"], 2);
  EXPECT_EQ(cold["compiled"], Stat("compiles"));
  EXPECT_EQ(KilnJson({"prewarm", "shapes.csv"})["cached"], cold["kernels"]);
  EXPECT_EQ(KilnJson({"get", "--shape", "13x256x256"})["artifact"]["cache_hit"], true);

  EXPECT_EQ(KilnJson({"gc", "--all"})["entries"], 0);
  EXPECT_EQ(KilnJson({"prewarm", "--history"})["compiled"], cold["kernels"]);
}

TEST_F(CliTest, PrewarmDerivesAModelsProblemsForEachSmCount) {
  Write("model/config.json",
        R"({"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4,
            "num_key_value_heads": 2, "num_hidden_layers": 2, "hidden_act": "silu"})");
  EXPECT_THAT(Kiln({"prewarm", HEADLINE_PATH, "--tp", "2"}), Fails(2, "need --model"));
  EXPECT_GT(KilnJson({"prewarm", "--model", "model", "--tp", "2", "--max-tokens", "8"})["compiled"],
            0);
  EXPECT_EQ(KilnJson({"get", "--shape", "5x512x256", "--dtype", "bf16"})["artifact"]["cache_hit"],
            true);

  daemon_.Stop();
  const auto problems = KilnJson(
      {"prewarm", "--model", "model", "--sms", "132", "--sms", "112", "--dry-run"})["problems"];
  ASSERT_EQ(problems.size(), 8);
  EXPECT_EQ(problems[0]["sm_count"], 132);
  EXPECT_EQ(problems[7]["sm_count"], 112);

  const auto flagged = KilnJson(
      {"prewarm", "--model", "model", "--batch-invariant", "--arch", "sm_100", "--dry-run"});
  EXPECT_EQ(problems[0]["batch_invariant"], false);
  EXPECT_EQ(flagged["problems"][0]["batch_invariant"], true);
  EXPECT_THAT(flagged["notes"].dump(), HasSubstr("only on Hopper"));
}

TEST_F(CliTest, PinsSurviveGcAndBundlesCarryKernels) {
  KilnJson({"prewarm", "--shape", "8x256x256", "--pin"});
  KilnJson({"prewarm", "--shape", "8x256x256", "--dtype", "bf16"});
  EXPECT_EQ(KilnJson({"export", "all.kiln"})["entries"], 2);
  EXPECT_EQ(KilnJson({"export", "pinned.kiln", "--pinned"})["entries"], 1);
  EXPECT_EQ(KilnJson({"gc", "--unused-days", "1"})["entries"], 2);
  EXPECT_EQ(KilnJson({"gc", "--max-size", "0"})["entries"], 1);
  const std::string key = KilnJson({"ls"})["entries"][0]["metadata"]["source_key"];
  KilnJson({"pin", "--remove", key.substr(0, 12)});
  EXPECT_EQ(KilnJson({"gc", "--all"})["entries"], 0);

  Write("half.kiln", Read("all.kiln").substr(0, Read("all.kiln").size() / 2));
  Write("empty.kiln", "");
  EXPECT_THAT(Kiln({"import", "half.kiln"}), Fails(1, "half.kiln"));
  EXPECT_THAT(Kiln({"import", "empty.kiln"}), Fails(1, "empty.kiln"));
  EXPECT_THAT(Kiln({"import", "."}), Fails(1, "cannot read"));
  EXPECT_EQ(Stat("entries"), 0);
  EXPECT_EQ(KilnJson({"import", "all.kiln"})["summary"]["entries"], 2);
  EXPECT_EQ(KilnJson({"prewarm", "--shape", "8x256x256"})["compiled"], 0);
  EXPECT_EQ(KilnJson({"verify"})["checked"], 2);

  const std::string bundle = Read("all.kiln");
  daemon_.Stop();
  EXPECT_THAT(Kiln({"export", "all.kiln"}), Fails(1, "no daemon"));
  EXPECT_EQ(Read("all.kiln"), bundle);
}

TEST_F(CliTest, PrewarmOutlastsARestartOfTheDaemon) {
  // With its workers frozen, the call is sure to be in flight when the daemon dies.
  KilnJson({"get", "--shape", "8x256x256"});
  const std::vector<pid_t> workers = daemon_.process().Descendants();
  for (const pid_t worker : workers) kill(worker, SIGSTOP);
  auto prewarm = std::async(std::launch::async, [&] {
    return Kiln({"prewarm", "--shape", "8x256x256", "--dtype", "bf16"});
  });
  EXPECT_TRUE(Eventually([&] {
    const RunResult stats = RunToEnd({KILN_PATH, "stats", "--json", "--socket", daemon_.socket()});
    return nlohmann::json::parse(stats.output)["misses"] == 2;
  }));
  daemon_.Kill();
  for (const pid_t worker : workers) kill(worker, SIGCONT);
  daemon_.Start();
  const KilnResult result = prewarm.get();
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.err, HasSubstr("for it to return"));
  EXPECT_EQ(Stat("entries"), 2);
}

TEST_F(CliTest, PrewarmPinsWhatFitsAndSaysThatTheCacheIsTooSmall) {
  Write("shapes.csv", "m,n,k,dtype\n8,256,256,fp8\n8,256,256,bf16\n");
  KilnJson({"prewarm", "shapes.csv"});
  const int both = Stat("bytes");
  KilnJson({"gc", "--all"});
  daemon_.Stop();
  daemon_.options().flags = {"--max-cache-size", std::to_string(both - 1000)};
  daemon_.Start();

  const KilnResult unpinned = Kiln({"prewarm", "shapes.csv"});
  EXPECT_EQ(unpinned.exit_code, 0);
  EXPECT_THAT(unpinned.err, HasSubstr("kept only 1 of 2 kernels: it is too small"));
  EXPECT_THAT(Kiln({"prewarm", "shapes.csv", "--pin"}), Fails(1, "--max-cache-size"));
  EXPECT_EQ(Stat("pinned_entries"), 1);
}

TEST_F(CliTest, ARequestThatFailedIsNotReplayed) {
  daemon_.Stop();
  daemon_.options().flags = {"--compile-timeout", "0.001"};
  daemon_.Start();
  EXPECT_EQ(Kiln({"get", "--shape", "8x256x256"}).exit_code, 1);
  EXPECT_EQ(Kiln({"prewarm", "--shape", "8x512x256"}).exit_code, 1);
  EXPECT_EQ(KilnJson({"prewarm", "--history"})["shapes"], 0);
}

TEST_F(CliTest, StatsCanProbeReadiness) {
  EXPECT_EQ(Kiln({"stats", "--ready"}).exit_code, 0);
  daemon_.Stop();
  daemon_.options().flags = {"--toolkit", daemon_.dir().path()};
  daemon_.Start();
  EXPECT_THAT(Kiln({"stats", "--ready"}), Fails(1, "not ready"));
  EXPECT_EQ(Kiln({"stats"}).exit_code, 0);
}

TEST_F(CliTest, AMistypedFlagIsNamedBeforeTheOneThatIsMissing) {
  EXPECT_THAT(Kiln({"get", "--shpae", "8x256x256"}), Fails(2, "--shpae 8x256x256"));
  EXPECT_THAT(Kiln({"get"}), Fails(2, "--shape is required"));
}

TEST_F(CliTest, AnArgumentInAnotherEncodingIsRefused) {
  EXPECT_THAT(Kiln({"get", "--shape", "8x256x256", "--dtype", "fp\xe9"}),
              Fails(2, "an argument is not valid UTF-8"));
}

TEST_F(CliTest, ADashIsRefusedAsAnOutput) {
  EXPECT_THAT(Kiln({"get", "--shape", "8x256x256", "-o", "-"}), Fails(2, "name a file"));
  EXPECT_THAT(Kiln({"export", "-"}), Fails(2, "name a file"));
  EXPECT_FALSE(std::filesystem::exists(daemon_.dir() / "-"));
}

TEST_F(CliTest, TheDaemonReadsSizesAsTheCommandLineDoes) {
  daemon_.Stop();
  daemon_.options().flags = {"--max-cache-size", "1.5G"};
  daemon_.Start();
  EXPECT_EQ(Stat("max_bytes"), 3 << 29);
  const RunResult tiny = RunToEnd({KilndPath(), "--socket", daemon_.socket(), "--state-dir",
                                   daemon_.state_dir(), "--compile-memory", "4"});
  EXPECT_EQ(tiny.exit_code, 2);
  EXPECT_THAT(tiny.output, HasSubstr("at least 64M"));
}

TEST_F(CliTest, ADeletedStateDirectoryFailsWritesButNotHits) {
  const std::string key =
      KilnJson({"get", "--shape", "8x256x256"})["artifact"]["metadata"]["source_key"];
  std::filesystem::rename(daemon_.state_dir(), daemon_.dir() / "gone");
  EXPECT_THAT(Kiln({"pin", key}), Fails(1, "restart kilnd"));
  EXPECT_THAT(Kiln({"stats"}).out, HasSubstr("deleted or replaced"));
  EXPECT_EQ(KilnJson({"get", "--shape", "8x256x256"})["artifact"]["cache_hit"], true);
}

TEST_F(CliTest, GetShowsATileThatCanBeForced) {
  const std::string tile = KilnJson({"explain", "--shape", "8x256x256"})["variant"]["name"];
  EXPECT_THAT(Kiln({"get", "--shape", "8x256x256", "--force-tile", tile}).out,
              HasSubstr("  " + tile + "\n"));
}

TEST_F(CliTest, AnMlpTooNarrowToSplitStaysWholeWithANote) {
  Write("config.json",
        R"({"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4,
            "num_hidden_layers": 2, "hidden_act": "silu", "first_k_dense_replace": 1,
            "n_routed_experts": 32, "num_experts_per_tok": 2, "moe_intermediate_size": 256})");
  const auto prewarm = [&](const std::string& tp) {
    return Kiln({"prewarm", "--model", "config.json", "--dtype", "fp8", "--tp", tp, "--ep", "32",
                 "--dp-attention", "--dry-run"});
  };
  const KilnResult wide = prewarm("32");
  EXPECT_EQ(wide.exit_code, 0);
  EXPECT_THAT(wide.err, HasSubstr("so it is whole on each rank"));
  EXPECT_EQ(prewarm("1").exit_code, 0);
}

TEST_F(CliTest, DoctorSaysHowToMendTheDriverAndTheGpu) {
  EXPECT_EQ(KilnJson({"doctor"}, WithGpu())["ok"], true);
  const KilnResult no_gpu = Kiln({"doctor"});
  EXPECT_EQ(no_gpu.exit_code, 0);
  EXPECT_THAT(no_gpu.out, HasSubstr("compiling needs none"));
  const KilnResult old =
      Kiln({"doctor"}, WithGpu({"KILN_FAKE_DRIVER_VERSION=11080", "KILN_FAKE_CAPABILITY=70"}));
  EXPECT_THAT(old, Fails(1, "2 checks failed"));
  EXPECT_THAT(old.out, AllOf(HasSubstr("upgrade the driver"), HasSubstr("sm_70")));
}

}  // namespace
}  // namespace kiln::testing
