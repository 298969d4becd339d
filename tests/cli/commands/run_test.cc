#include "tests/cli/commands/cli_test.h"

namespace kiln::testing {
namespace {

TEST_F(CliTest, RunChecksAndTimesEveryFamily) {
  Write("shapes.csv",
        "m,n,k,op,dtype,layout,groups\n"
        "3,136,272\n"
        "0,136,272\n"
        "24,40,72,gemm,bf16,tn\n"
        "300,16,128,grouped-contiguous,fp8,nt,2\n"
        "5,16,128,grouped-masked,fp8,nt,3\n"
        "7,16,64,grouped-stacked,bf16,nt,9\n"
        "13,24,256,hc-prenorm\n");
  const auto runs = KilnJson({"run", "shapes.csv", "--splits", "2"}, WithGpu())["runs"];
  ASSERT_EQ(runs.size(), 7);
  // What BF16 rounding costs, and the fake driver's microsecond.
  EXPECT_NEAR(runs[0]["relative_error"], 1.7e-3, 3e-4);
  EXPECT_NEAR(runs[0]["microseconds"], 1, 1e-6);
  EXPECT_NEAR(runs[0]["tflops"], 2 * 3 * 136 * 272 / 1e6, 1e-6);
  EXPECT_LT(runs[6]["relative_error"], 1e-5);

  KilnJson({"run", "--shape", "9x16x64", "--dtype", "bf16", "--out-dtype", "fp32", "--accumulate"},
           WithGpu());
  KilnJson({"run", "--shape", "300x16x64", "--dtype", "bf16", "--op", "grouped-contiguous",
            "--groups", "2", "--group-layout", "prefix-sum"},
           WithGpu());
}

TEST_F(CliTest, RunFailsOnAResultThatIsSlightlyWrongOrPartlyUnwritten) {
  const Strings run = {"run", "--shape", "70x64x128"};
  EXPECT_THAT(Kiln(run, WithGpu({"KILN_FAULT=wrong"})), Fails(1, "relative error is 3."));
  EXPECT_THAT(Kiln(run, WithGpu({"KILN_FAULT=unwritten"})), Fails(1, "unwritten"));
  EXPECT_THAT(Kiln(run), Fails(1, "no GPU"));
}

// The host computes only plain and grouped products. tests/gpu runs these to their end.
TEST_F(CliTest, RunLaunchesOtherFamiliesAndFindsTheirResultsUnwritten) {
  for (const char* op : {"mqa-logits", "paged-mqa-logits"}) {
    EXPECT_THAT(Kiln({"run", "--op", op, "--shape", "3", "--keys", "100"}, WithGpu()),
                Fails(1, "unwritten"));
  }
  EXPECT_THAT(Kiln({"run", "--op", "batched", "--groups", "3", "--shape", "5x16x128"}, WithGpu()),
              Fails(1, "unwritten"));
  KilnJson({"run", "--op", "batched", "--groups", "3", "--shape", "0x16x128"}, WithGpu());
  EXPECT_THAT(
      Kiln({"run", "--op", "mqa-logits", "--shape", "9000", "--keys", "9000000"}, WithGpu()),
      Fails(1, "too large"));
}

}  // namespace
}  // namespace kiln::testing
