#include <sstream>

#include "tests/cli/commands/cli_test.h"

namespace kiln::testing {
namespace {

class CalibrateTest : public CliTest {
 protected:
  CalibrateTest() {
    Write("train.csv", "m,n,k\n8,64,128\n");
    Write("held.csv", "m,n,k\n8,32,128\n");
  }

  static Strings Calibrate(Strings more = {}) {
    more.insert(more.begin(),
                {"calibrate", "--train", "train.csv", "--held-out", "held.csv", "--candidates", "2",
                 "--held-out-candidates", "2", "--record", "r.jsonl"});
    return more;
  }

  std::vector<nlohmann::json> Measurements() const {
    std::vector<nlohmann::json> measurements;
    std::istringstream lines(Read("r.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      if (auto parsed = nlohmann::json::parse(line); parsed.contains("candidate")) {
        measurements.push_back(std::move(parsed));
      }
    }
    return measurements;
  }

  // A record of a card that follows the shipped model, but pays ten times as much to split K.
  void WriteRecordOfAnotherCard() const {
    std::string lines;
    nlohmann::json model;
    for (const std::string shape :
         {"8x512x7168", "16x7168x2048", "64x2112x7168", "128x4096x512", "512x7168x16384",
          "4096x24576x1536", "32x3072x5120", "256x1280x8192"}) {
      const auto explanation = KilnJson({"explain", "--shape", shape, "--gpu-model", "Card"});
      model = explanation["cost_model"];
      for (const auto& candidate : explanation["candidates"]) {
        double microseconds = 0;
        for (size_t i = 0; i < model["coefficients"].size(); ++i) {
          const bool splits = model["feature_names"][i].get<std::string>().starts_with("split");
          microseconds += (splits ? 10 : 1) * model["coefficients"][i].get<double>() *
                          candidate["features"][i].get<double>();
        }
        const nlohmann::json line = {
            {"key", explanation["key"]},
            {"candidate", candidate["name"]},
            {"held_out", shape.ends_with("5120") || shape.ends_with("8192")},
            {"cost_model", model["name"]},
            {"features", candidate["features"]},
            {"microseconds", {microseconds}}};
        lines += line.dump() + "\n";
      }
    }
    const nlohmann::json header = {
        {"kiln_calibration", 1}, {"gpu_model", "Card"}, {"cost_models", {model}}};
    Write("r.jsonl", header.dump() + "\n" + lines);
  }

  nlohmann::json CoefficientsFor(const std::string& gpu_model) const {
    return KilnJson({"explain", "--shape", "8x128x128", "--gpu-model",
                     gpu_model})["cost_model"]["coefficients"];
  }
};

TEST_F(CalibrateTest, MeasuresResumesAndFitsAgainWithNoGpu) {
  // The stall falls in the first timed replay, and must show in no sample.
  const auto summary = KilnJson(Calibrate(), WithGpu({"KILN_FAKE_STALL=2"}));
  EXPECT_EQ(summary["measurements"], 4);
  EXPECT_EQ(summary["failures"], 0);
  EXPECT_EQ(Measurements().at(0)["microseconds"], nlohmann::json({1, 1, 1}));
  EXPECT_THAT(Read("kiln-calibration.html"), HasSubstr("<svg"));

  const std::string whole = Read("r.jsonl");
  Write("r.jsonl", whole.substr(0, whole.size() - 30));
  EXPECT_THAT(Kiln(Calibrate({"--isolate", "--overlap"}), WithGpu()).err,
              HasSubstr("added 1 measurement "));
  EXPECT_EQ(Measurements().size(), 4);
  EXPECT_THAT(Kiln(Calibrate(), WithGpu({"KILN_FAKE_GPU_NAME=Other"})),
              Fails(1, "cannot join a record"));
  EXPECT_THAT(Kiln(Calibrate({"--cache", "cold"}), WithGpu()), Fails(1, "cannot join a record"));

  EXPECT_THAT(Kiln({"calibrate", "--record", "r.jsonl", "--train", "held.csv"}, WithGpu()),
              Fails(2, "both a training and a held-out shape"));

  // Two measurements cannot settle a model.
  EXPECT_THAT(Kiln(Calibrate({"--fit-only", "--apply"})), Fails(1, "rank-deficient"));
  EXPECT_TRUE(KilnJson({"profiles"})["entries"].empty());
  daemon_.Stop();
  EXPECT_EQ(KilnJson(Calibrate({"--fit-only"})), summary);
}

TEST_F(CalibrateTest, AFaultCostsOneCandidate) {
  const std::string faulty = KilnJson({"explain", "--shape", "8x64x128"})["candidates"][0]["name"];
  for (const std::string fault : {"crash", "wrong"}) {
    Write("r.jsonl", "");
    KilnJson(Calibrate({"--cache", fault == "wrong" ? "cold" : "steady", "--samples", "1"}),
             WithGpu({"KILN_FAULT=" + fault, "KILN_FAULTY_TILE=" + faulty}));
    EXPECT_EQ(Measurements().size(), 4);
    for (const nlohmann::json& measurement : Measurements()) {
      EXPECT_EQ(measurement.value("failure", "").starts_with(fault),
                measurement["candidate"] == faulty);
      EXPECT_EQ(measurement.contains("microseconds"), measurement["candidate"] != faulty);
    }
  }

  Write("r.jsonl", "");
  EXPECT_THAT(Kiln(Calibrate({"--hang-timeout", "0.2"}), WithGpu({"KILN_FAULT=hang"})),
              Fails(1, "no time of a training"));
  EXPECT_EQ(Measurements().size(), 4);
  EXPECT_EQ(Measurements().at(3)["failure"], "hang: no result in 200ms");
  EXPECT_THAT(Kiln(Calibrate(), WithGpu()), Fails(1, "--retry-failed"));
  EXPECT_EQ(KilnJson(Calibrate({"--retry-failed"}), WithGpu())["failures"], 0);
}

TEST_F(CalibrateTest, RefusesWhatWouldMislead) {
  EXPECT_THAT(Kiln(Calibrate()), Fails(1, "no GPU"));
  EXPECT_THAT(Kiln(Calibrate({"--samples", "0"})), Fails(2, "--samples"));
  EXPECT_THAT(Kiln(Calibrate({"--gpu-model", "Other"}), WithGpu()), Fails(2, "only the local GPU"));
  EXPECT_THAT(Kiln({"calibrate", "--time-limit", "1e-9"}, WithGpu()), Fails(1, "out of time"));
  Write("r.jsonl", "my notes");
  EXPECT_THAT(Kiln(Calibrate(), WithGpu()), Fails(1, "r.jsonl, line 1"));
  EXPECT_THAT(Kiln(Calibrate({"--report", "./r.jsonl"})), Fails(2, "would overwrite the record"));
  EXPECT_EQ(Read("r.jsonl"), "my notes");
  Write("r.jsonl", "");
  EXPECT_THAT(Kiln(Calibrate(), WithGpu({"KILN_FORCE_TILE=8x64x128"})),
              Fails(2, "may only be mma"));
  Write("held.csv", "m,n,k\n99,64,128\n");
  EXPECT_THAT(Kiln(Calibrate(), WithGpu()), Fails(2, "both a training and a held-out shape"));
  EXPECT_EQ(Stat("compiles"), 0);
}

TEST_F(CalibrateTest, AppliesOnRequestToOneModelOfGpu) {
  WriteRecordOfAnotherCard();
  const auto shipped = CoefficientsFor("Card");
  const auto fit = KilnJson({"calibrate", "--fit-only", "--record", "r.jsonl"})["cost_models"][0];
  EXPECT_LT(fit["median_error"], 1e-6);
  ASSERT_GT(fit["held_out"]["regret_before"]["worst"], 0.01) << "the fit has nothing to gain";
  EXPECT_THAT(Kiln({"calibrate", "--fit-only", "--record", "r.jsonl", "--cost-model", "mma-fp8"}),
              Fails(2, "no measurement under the cost model"));
  const auto preview =
      KilnJson({"calibrate", "--fit-only", "--record", "r.jsonl", "--refresh-features",
                "--cost-model", "wgmma-fp8"})["cost_models"][0];
  EXPECT_EQ(CoefficientsFor("Card"), shipped);

  const auto applied =
      KilnJson({"calibrate", "--fit-only", "--record", "r.jsonl", "--apply"})["cost_models"][0];
  daemon_.Stop();
  daemon_.Start();
  EXPECT_EQ(CoefficientsFor("Card"), applied["coefficients"]);
  EXPECT_NE(applied["coefficients"], shipped);
  const auto in_force = KilnJson(
      {"calibrate", "--fit-only", "--record", "r.jsonl", "--refresh-features"})["cost_models"][0];
  EXPECT_NE(preview["training"]["regret_of_plans_after"], preview["training"]["regret_of_plans"]);
  EXPECT_EQ(preview["training"]["regret_of_plans_after"], in_force["training"]["regret_of_plans"]);
  EXPECT_EQ(CoefficientsFor("Another card"), shipped);
  EXPECT_THAT(Kiln({"profiles"}).out, AllOf(HasSubstr("Card"), HasSubstr("in use")));
  EXPECT_EQ(KilnJson({"profiles", "--remove", "Card"})["removed"], 1);
  EXPECT_EQ(CoefficientsFor("Card"), shipped);
}

}  // namespace
}  // namespace kiln::testing
