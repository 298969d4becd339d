// The command line serves a family that it has never heard of.
#include "tests/cli/commands/cli_test.h"

namespace kiln::testing {
namespace {

class NewFamilyTest : public CliTest {
 protected:
  NewFamilyTest() {
    daemon_.Stop();
    daemon_.options().command = {KilndPath() + "_with_row_norm"};
    daemon_.Start();
  }

  static Strings Explain(Strings more) {
    more.insert(more.begin(), {"explain", "--op", "Row_Norm"});
    return more;
  }
};

TEST_F(NewFamilyTest, IsListedWithItsParameters) {
  EXPECT_THAT(Kiln({"families"}).out,
              AllOf(HasSubstr("gemm: "), HasSubstr("row-norm: Divides each row by its norm"),
                    ::testing::ContainsRegex("norm +rms, l2 +rms +What a row is divided by")));
  const auto family = KilnJson({"families"})["families"].back();
  EXPECT_EQ(family["op"]["name"], "row-norm");
  EXPECT_EQ(family["parameters"][0]["most"], 1 << 20);
}

TEST_F(NewFamilyTest, ItsShapeHasOnlyItsOwnDimensions) {
  const auto key = KilnJson(Explain({"--shape", "7x100", "--set", "norm=Euclidean"}))["key"];
  EXPECT_EQ(key["parameters"], "norm=l2");
  EXPECT_EQ(key["shape"], nlohmann::json({{"m", 7}, {"n", 100}, {"k", 0}}));
  EXPECT_EQ(KilnJson(Explain({"--shape", "7", "--set", "N=100", "--set", "norm=l2"}))["key"], key);
  EXPECT_EQ(KilnJson(Explain({"--set", "norm=l2,n=100", "--shape", "7"}))["key"], key);
  EXPECT_THAT(Kiln(Explain({"--shape", "7x100"})).out, HasSubstr("row-norm norm=rms 7x100\n"));

  EXPECT_THAT(Kiln(Explain({"--shape", "7x100x5"})), Fails(2, "is not MxN,"));
  EXPECT_THAT(Kiln(Explain({"--shape", "7x100", "--set", "norm"})), Fails(2, "NAME=VALUE"));
  EXPECT_THAT(Kiln(Explain({"--shape", "7x100", "--set", "norm=l3"})), Fails(2, "use rms, l2"));
  EXPECT_THAT(Kiln(Explain({"--shape", "7x100", "--set", "m=9"})), Fails(2, "takes no \"m\""));
  EXPECT_THAT(Kiln(Explain({"--shape", "7x100", "--dtype", "fp8"})), Fails(2, "are n, norm"));
  EXPECT_THAT(Kiln({"explain", "--shape", "7x100", "--op", "nrom"}), Fails(2, "row-norm"));
}

TEST_F(NewFamilyTest, AShapesFileHasItsColumns) {
  Write("shapes.csv", "M,N,Norm\n1..64,100,rms\n8,100\n");
  const Strings prewarm = {"prewarm", "shapes.csv", "--op", "row-norm",
                           "--set",   "norm=l2",    "--pin"};
  EXPECT_EQ(KilnJson(prewarm)["compiled"], 2);
  EXPECT_EQ(Stat("pinned_entries"), 2);
  EXPECT_EQ(KilnJson({"get", "--op", "row-norm", "--shape", "9x100"})["artifact"]["cache_hit"],
            true);
  EXPECT_THAT(Kiln({"prewarm", "--history", "--dry-run"}).out, HasSubstr("row-norm norm=l2"));
  EXPECT_THAT(Kiln({"prewarm", "shapes.csv"}), Fails(2, "line 2: k is missing"));

  Write("mixed.csv", "op,m,n,k,norm\ngemm,8,128,256\nrow-norm,8,128,,l2\n");
  const auto problems = KilnJson({"prewarm", "mixed.csv", "--dry-run"})["problems"];
  EXPECT_EQ(problems[0]["k"], 256);
  EXPECT_EQ(problems[1]["parameters"], "norm=l2");
}

TEST_F(NewFamilyTest, IsNotRunWithoutAReference) {
  Write("shapes.csv", "m,n\n7,100\n");
  EXPECT_THAT(Kiln({"run", "shapes.csv", "--op", "row-norm"}, WithGpu()),
              Fails(1, "no reference to check row-norm"));
  EXPECT_THAT(Kiln({"calibrate", "--op", "row-norm"}, WithGpu()), Fails(2, "no built-in shapes"));
  EXPECT_THAT(Kiln({"calibrate", "--op", "row-norm", "--train", "shapes.csv"}, WithGpu()),
              Fails(1, "no reference to check row-norm"));
  EXPECT_EQ(Stat("compiles"), 0);
}

TEST_F(CliTest, TheFlagsAreShortFormsOfSet) {
  EXPECT_EQ(KilnJson({"explain", "--shape", "8x64x128", "--dtype", "bf16", "--out-dtype", "fp32",
                      "--accumulate"}),
            KilnJson({"explain", "--shape", "8x64", "--set", "dtype=bf16,out-dtype=fp32", "--set",
                      "accumulate=1", "--set", "k=128"}));
  EXPECT_THAT(Kiln({"explain", "--shape", "8x64x128", "--dtype", "bf16", "--set", "DType=fp8"}),
              Fails(2, "set twice"));
}

}  // namespace
}  // namespace kiln::testing
