#include "daemon/compiler/reports.h"
#include "tests/compiler/fixture.h"

namespace kiln::compiler {

using ::testing::HasSubstr;

INSTANTIATE_TEST_SUITE_P(, EveryBackend,
                         ::testing::Values(Backend::kNvrtc, Backend::kNvrtcNoPch, Backend::kNvcc),
                         ::testing::PrintToStringParamName());

TEST_P(EveryBackend, AnyJobMayHaveDefinesKernelNamesAndFurtherOutputs) {
  Job job = ScaleJob(1, GetParam());
  job.body = "template <class T> __global__ void fill(T* out, char) { *out = VALUE; }\n";
  job.defines["VALUE"] = "111";
  job.kernels = {"fill<int>"};
  job.entry = "";
  EXPECT_EQ(MustCompile(job).ptx, "");
  job.outputs = {.ptx = true, .parameter_bytes = true};
  const Output output = MustCompile(job);
  EXPECT_THAT(output.ptx, HasSubstr(" 111;"));
  EXPECT_EQ(output.kernels.at(0).name, "_Z4fillIiEvPT_c");
  EXPECT_THAT(output.kernels.at(0).parameter_bytes, ::testing::ElementsAre(8, 1));
}

TEST_P(EveryBackend, CompilesHopperInstructionsAndReportsTheEntrysResources) {
  Job job = ScaleJob(1, GetParam());
  job.body += R"(
    extern "C" __global__ __launch_bounds__(1024, 2) void spiller(volatile float* data) {
      __shared__ volatile float tile[100];
      asm volatile("griddepcontrol.wait;");
      asm volatile("wgmma.fence.sync.aligned;");
      float held[48];
      for (int i = 0; i < 48; ++i) held[i] = data[i];
      tile[threadIdx.x] = held[0];
      for (int i = 0; i < 48; ++i) data[i] = held[47 - i] + tile[i];
    })";
  const Output small = MustCompile(job);
  EXPECT_EQ(small.cubin.substr(0, 4), "\177ELF");
  EXPECT_GT(small.registers, 0);
  EXPECT_EQ(small.spill_bytes, 0);
  EXPECT_EQ(small.static_shared_bytes, 0);
  EXPECT_EQ(small.log, "");

  job.entry = "spiller";
  const Output large = MustCompile(job);
  EXPECT_EQ(large.registers, 32);
  EXPECT_GT(large.spill_bytes, 0);
  EXPECT_EQ(large.static_shared_bytes, 400);
}

TEST_P(EveryBackend, GivesTheSameBytesAndBuildFromAnotherDirectory) {
  Job job = ScaleJob(7, GetParam());
  // Internal names are where compilers put something unique to each run.
  job.body += "namespace { __device__ int calls; __global__ void count() { ++calls; } }";
  const std::string cubin = MustCompile(job).cubin;
  const std::string build = Must(compiler().Identify(GetParam())).build;
  Restart();
  options_.directory = dir_ / "another $(place), with 'odd' characters";
  EXPECT_TRUE(MustCompile(job).cubin == cubin);
  EXPECT_EQ(Must(compiler().Identify(GetParam())).build, build);
}

TEST_P(EveryBackend, BrokenSourceGivesItsLogWithTheRightLine) {
  Job job = ScaleJob(1, GetParam());
  job.body += "__device__ int f() { return undeclared; }\n";
  EXPECT_THAT(compiler().Compile(job),
              FailsWith(absl::StatusCode::kInvalidArgument,
                        "kernel.cu(3): error: identifier \"undeclared\" is undefined"));
}

TEST_F(CompilerTest, ErrorIsNotBuriedUnderWarnings) {
  Job job = ScaleJob(1);
  for (int i = 0; i < 100; ++i)
    absl::StrAppend(&job.body, "__device__ void f", i, "() { int unused; }\n");
  job.body += "static_assert(false);";
  EXPECT_THAT(std::string(compiler().Compile(job).status().message().substr(0, 200)),
              HasSubstr("static assertion failed"));
}

TEST_P(EveryBackend, NamesAnArchThatTheCompilerLacks) {
  Job job = ScaleJob(1, GetParam());
  job.arch = "sm_999";
  EXPECT_THAT(compiler().Compile(job),
              FailsWith(absl::StatusCode::kFailedPrecondition, "cannot compile for sm_999"));
}

TEST_F(CompilerTest, CompilesForEveryArch) {
  if (Must(compiler().Identify(Backend::kNvrtc)).toolkit_version < 12090)
    GTEST_SKIP() << "needs CUDA 12.9";
  for (const char* arch :
       {"sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_103", "sm_120", "sm_121"}) {
    Job job = ScaleJob(1);
    job.arch = arch;
    EXPECT_THAT(MustCompile(job).cubin, HasSubstr(absl::StrCat("-arch ", arch, " ")));
  }
}

TEST_F(CompilerTest, RefusesAnEntryThatTheSourceLacks) {
  Job job = ScaleJob(1);
  job.entry = "absent";
  EXPECT_THAT(compiler().Compile(job),
              FailsWith(absl::StatusCode::kInvalidArgument, "absent is not"));
}

TEST(ReadableLog, KeepsAdviceAndStaysWithinItsLimitAsUtf8) {
  const std::string advice = "ptxas info    : (C7510) Potential Performance Loss";
  EXPECT_EQ(ReadableLog("ptxas info    : 0 bytes gmem\n" + advice + "\n"), advice);
  EXPECT_EQ(ReadableLog("caf\xe9 caf\xc3\xa9"), "caf? caf\xc3\xa9");
  const std::string cut = ReadableLog(std::string(3 * kMaxLogBytes, 'x'));
  EXPECT_EQ(cut.size(), kMaxLogBytes);
  EXPECT_THAT(cut, HasSubstr("the log is cut"));
}

}  // namespace kiln::compiler
