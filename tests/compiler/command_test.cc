// `kiln compile` against a real daemon.

#include <sys/stat.h>

#include "tests/compiler/command_fixture.h"

namespace kiln::compiler {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(CompileCommandTest, EditedNestedHeaderGivesNewCodeAndRevertingOrMovingHits) {
  daemon_.Start();
  EXPECT_THAT(CompileFill(), AllOf(HasSubstr("_Z4fillIiEvPT_"), Not(HasSubstr("cached"))));
  const std::string cubin = Read("fill.cubin");
  EXPECT_THAT(Read("fill.ptx"), HasSubstr(" 111;"));

  Write("lib/detail/inner.h", "constexpr int kValue = 222;\n");
  EXPECT_THAT(CompileFill(), AllOf(Not(HasSubstr("cached")), Not(HasSubstr("PCH"))));
  EXPECT_THAT(Read("fill.ptx"), HasSubstr(" 222;"));
  EXPECT_FALSE(Read("fill.cubin") == cubin);

  Write("lib/detail/inner.h", "constexpr int kValue = 111;\n");
  EXPECT_THAT(CompileFill(), HasSubstr("cached"));

  daemon_.Stop();
  std::filesystem::rename(Path("lib"), Path("moved"));
  Write("kilnd.toml", "library = [\"other=/\", \"lib=" + Path("moved") + "\"]\n");
  daemon_.options().flags = {"--config", Path("kilnd.toml")};
  daemon_.Start();
  EXPECT_THAT(CompileFill(), HasSubstr("cached"));
  EXPECT_TRUE(Read("fill.cubin") == cubin);
  EXPECT_THAT(Read("fill.ptx"), HasSubstr(" 111;"));
}

TEST_F(CompileCommandTest, ManyInstantiationsGiveACubinEachAndOneFailureLosesNoOther) {
  daemon_.Start();
  Write("list",
        "\xEF\xBB\xBF# Types\r\nfill<int>\r\n\r\nfill<float> # "
        "Common\r\nfill<nope>\r\nfill<int>\r\n");
  const testing::RunResult run =
      Kiln({"compile", "fill.cu", "-l", "lib", "--kernels-from", "list", "-o", "out"});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.output, AllOf(HasSubstr("\"nope\" is undefined"),
                                HasSubstr("1 of 3 kernels failed:\n  fill<nope>")));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(Path("out")), {}), 2);

  const std::string json = Succeeds({"compile", "fill.cu", "-l", "lib", "-k", "fill<int>", "-k",
                                     "fill<char>", "-o", "both.cubin", "--json"});
  EXPECT_THAT(json, AllOf(HasSubstr("\"_Z4fillIcEvPT_\""), HasSubstr("\"parameter_bytes\"")));
  EXPECT_THAT(Read("both.cubin"), AllOf(HasSubstr("_Z4fillIiEvPT_"), HasSubstr("_Z4fillIcEvPT_")));
}

TEST_F(CompileCommandTest, ReadsAKernelListThatPowerShellWrote) {
  daemon_.Start();
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string("fill<int>\r\n")) utf16 += {c, '\0'};
  Write("list", utf16);
  EXPECT_THAT(Succeeds({"compile", "fill.cu", "-l", "lib", "--kernels-from", "list"}),
              HasSubstr("_Z4fillIiEvPT_"));
}

TEST_F(CompileCommandTest, SendsTheHeadersThatACompilerWouldFind) {
  daemon_.Start();
  Write("app/src/a $(b) 'c'.cu",
        "#include \"util.h\"\n#include \"../util.h\"\n#include <shared/x.h>\n"
        "__global__ void k() { static_assert(kNear + kFar + kShared == 6); }\n");
  Write("app/src/util.h", "#pragma once\nconstexpr int kNear = 1;\n");
  Write("app/util.h", "#pragma once\n#include \"src/util.h\"\nconstexpr int kFar = 2;\n");
  Write("include/shared/x.h", "#include \"../../app/util.h\"\nconstexpr int kShared = 3;\n");
  for (const char* compiler : {"nvrtc", "nvcc"}) {
    Succeeds({"compile", "app/src/a $(b) 'c'.cu", "-I", "include", "--compiler", compiler});
  }
  Write("app/util.h", "constexpr int kFar = 3;\n");
  EXPECT_THAT(Kiln({"compile", "app/src/a $(b) 'c'.cu"}).output, HasSubstr("a $(b) 'c'.cu:3:"));
}

TEST_F(CompileCommandTest, SharesTheHistoryAndBundlesOfTheBuiltInKernels) {
  daemon_.Start();
  CompileFill();
  Succeeds({"export", "kernels.bundle"});
  Write("lib/new.h", "");
  Succeeds({"prewarm", "--history"});
  EXPECT_THAT(CompileFill(), HasSubstr("cached"));

  std::filesystem::remove(Path("lib/new.h"));
  daemon_.options().flags.insert(daemon_.options().flags.end(),
                                 {"--bundle", Path("kernels.bundle"), "--toolkit", Path("lib")});
  StartAfresh();
  EXPECT_THAT(CompileFill(), AllOf(HasSubstr("cached"), HasSubstr("_Z4fillIiEvPT_")));
}

TEST_F(CompileCommandTest, BlockedIncludeIsReportedWhileOthersAreServed) {
  mkfifo(Path("lib/pipe").c_str(), 0600);
  Write("stuck.cu", "#include <pipe>\n");
  daemon_.Start();
  const testing::Process stuck(
      {KILN_PATH, "--socket", daemon_.socket(), "compile", Path("stuck.cu"), "-l", "lib"},
      Path("stuck.log"));
  ASSERT_TRUE(testing::Eventually([&] { return daemon_.process().Descendants().size() > 1; }));
  CompileFill();
  EXPECT_EQ(Read("stuck.log"), "");

  daemon_.Kill();
  daemon_.options().flags.emplace_back("--compile-timeout=0.5");
  daemon_.Start();
  const testing::RunResult run = Kiln({"compile", "stuck.cu", "-l", "lib"});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.output, HasSubstr("time limit of 0.5 s"));
}

TEST_F(CompileCommandTest, OperatorDecidesWhetherSourcesCompile) {
  const Words compile = {"compile", "fill.cu", "-l", "lib", "-k", "fill<int>"};
  daemon_.options().command.insert(daemon_.options().command.begin(), WITHOUT_LANDLOCK_PATH);
  daemon_.Start();
  Succeeds(compile);

  daemon_.options().flags.back() = "--user-sources=on";
  StartAfresh();
  EXPECT_THAT(Kiln(compile).output, HasSubstr("no Landlock"));
  Succeeds({"get", "--shape", "1x128x128"});

  daemon_.options().flags.back() = "--user-sources=off";
  StartAfresh();
  EXPECT_THAT(Kiln(compile).output, HasSubstr("--user-sources=off"));
}

TEST_F(CompileCommandTest, MistakesAreNamed) {
  const testing::RunResult bad_flag =
      testing::RunToEnd({testing::KilndPath(), "--library", "lib=" + Path("absent")});
  EXPECT_EQ(bad_flag.exit_code, 2);
  EXPECT_THAT(bad_flag.output, HasSubstr("absent"));

  daemon_.Start();
  const testing::RunResult bad_option = Kiln({"compile", "fill.cu", "--option=-I/"});
  EXPECT_EQ(bad_option.exit_code, 2);
  EXPECT_THAT(bad_option.output, HasSubstr("--use_fast_math"));
  EXPECT_THAT(Kiln({"compile", "fill.cu"}).output, HasSubstr("as with --library lib"));
  for (const char* input : {"./fill.cu", "lib/outer.h"}) {
    EXPECT_THAT(Kiln({"compile", "fill.cu", "-o", input}).output, HasSubstr("would overwrite"));
  }
}

}  // namespace kiln::compiler
