#include <gmock/gmock.h>

#include <functional>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/tools/calibrate/fit.h"
#include "client/tools/calibrate/nnls.h"
#include "client/tools/calibrate/report.h"
#include "client/tools/calibrate/shapes.h"
#include "tests/cli/registered_families.h"

namespace kiln::tools::calibrate {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Numbers = std::vector<double>;

// The text of a record of a made-up card, whose times are those of `truth` with 2% of noise.
struct SyntheticCard {
  Numbers truth = {2.0, 0.004, 30.0, 0.0};
  Numbers held_out_truth = truth;
  Numbers shipped = {5.0, 0.001, 1.0, 4.0};
  std::function<void(Numbers&)> reshape = [](Numbers&) {};
  std::string gpu_model = "Test card";

  std::string Text() const {
    v1::RecordHeader header;
    header.set_kiln_calibration(kRecordFormat);
    header.set_gpu_model(gpu_model);
    v1::CostModel& model = *header.add_cost_models();
    model.set_name("model");
    for (const char* name : {"launch", "bytes", "waves", "idle"}) model.add_feature_names(name);
    model.mutable_coefficients()->Assign(shipped.begin(), shipped.end());
    std::string text = ToLine(header);
    std::mt19937 random(1);
    for (int shape = 0; shape < 30; ++shape) {
      for (int candidate = 0; candidate < 12; ++candidate)
        text += ToLine(Measure(shape, candidate, random));
    }
    return text;
  }

  v1::Measurement Measure(int shape, int candidate, std::mt19937& random) const {
    std::uniform_real_distribution<double> spread(0.3, 3);
    const double size = std::pow(1.25, shape);
    Numbers features = {1, 100 * size * spread(random), size * spread(random) / 75, spread(random)};
    reshape(features);
    v1::Measurement measurement;
    measurement.mutable_key()->mutable_shape()->set_n(shape + 1);
    measurement.set_candidate(absl::StrCat("tile", candidate));
    measurement.set_held_out(shape % 3 == 2);
    measurement.set_planned_candidates(12);
    measurement.set_cost_model("model");
    measurement.mutable_features()->Assign(features.begin(), features.end());
    const Numbers& costs = measurement.held_out() ? held_out_truth : truth;
    const double time = std::inner_product(features.begin(), features.end(), costs.begin(), 0.0);
    for (int i = 0; i < 3; ++i)
      measurement.add_microseconds(time * std::normal_distribution(1.0, 0.02)(random));
    return measurement;
  }

  Fit Fitted() const { return FitRecord(ParseRecord("r", Text()).value()).value().at(0); }
};

std::string RecordError(const std::string& text) {
  return std::string{ParseRecord("r.jsonl", text).status().message()};
}

size_t LineStart(const std::string& text, int line) {
  size_t start = 0;
  while (--line > 0) start = text.find('\n', start) + 1;
  return start;
}

// At the optimum the gradient is 0 for a positive coefficient, and points outward for one of 0.
TEST(Nnls, MeetsTheOptimalityConditions) {
  std::mt19937 random(7);
  std::normal_distribution<double> normal;
  for (int round = 0; round < 30; ++round) {
    const size_t n = 1 + round % 6;
    std::vector<Equation> equations(2 + round);
    for (Equation& equation : equations) {
      for (size_t i = 0; i < n; ++i) equation.terms.push_back(normal(random) + 1);
      equation.target = normal(random) + 1;
    }
    const Numbers x = SolveNonNegative(equations).coefficients;
    for (size_t i = 0; i < n; ++i) {
      double gradient = 0;
      for (const auto& [terms, target] : equations) {
        gradient +=
            terms[i] * (std::inner_product(x.begin(), x.end(), terms.begin(), 0.0) - target);
      }
      EXPECT_GE(x[i], 0);
      EXPECT_NEAR(x[i] > 0 ? gradient : std::min(gradient, 0.0), 0, 1e-7) << "round " << round;
    }
  }
}

TEST(Fit, RecoversKnownCoefficientsFromNoisySamples) {
  const SyntheticCard card;
  const Fit fit = card.Fitted();
  for (size_t i = 0; i < 3; ++i) EXPECT_NEAR(fit.after[i], card.truth[i], 0.03 * card.truth[i]);
  EXPECT_NEAR(fit.after[3], 0, 0.03);
  EXPECT_EQ(fit.rank, 4);
  EXPECT_EQ(fit.held_out.before.shapes, 10);
  EXPECT_GT(fit.held_out.before.regret.mean(), 0.1);
  EXPECT_LT(fit.held_out.after.regret.mean(), 0.01);
  EXPECT_NEAR(fit.median_spread, 0.032, 0.005);  // The median range of three normal values.
  EXPECT_EQ(fit.Objection(), "");
}

TEST(Fit, FlagsARankDeficientSet) {
  const Fit fit = SyntheticCard{.reshape = [](Numbers& f) { f[3] = 2 * f[2] + 1; }}.Fitted();
  EXPECT_THAT(fit.Objection(), HasSubstr("rank-deficient (rank 3 of 4)"));
}

TEST(Fit, FlagsAnIllConditionedSet) {
  const Fit fit = SyntheticCard{.reshape = [](Numbers& f) { f[3] = f[2] + 1e-6 * f[3]; }}.Fitted();
  EXPECT_THAT(fit.Objection(), HasSubstr("ill-conditioned"));
}

TEST(Fit, KeepsTheCoefficientOfAFeatureThatItNeverSaw) {
  const Fit fit = SyntheticCard{.reshape = [](Numbers& f) { f[3] = 0; }}.Fitted();
  EXPECT_EQ(fit.after[3], 4);
  EXPECT_EQ(fit.Objection(), "");
}

TEST(Fit, HeldOutShapesJudgeAndTakeNoPart) {
  SyntheticCard card;
  card.held_out_truth = card.shipped;
  const Fit fit = card.Fitted();
  EXPECT_EQ(fit.after, SyntheticCard().Fitted().after);
  EXPECT_THAT(fit.Objection(), HasSubstr("held-out regret got worse"));
}

TEST(Fit, AShapeThatWasCutShortJudgesNothing) {
  const std::string text = SyntheticCard().Text();
  const Record record = *ParseRecord("r", text.substr(0, LineStart(text, 1 + 12 * 3)));
  EXPECT_THAT(FitRecord(record)->at(0).Objection(), HasSubstr("no held-out shape"));
}

TEST(Fit, ALoneCandidateJudgesNothing) {
  Record record = *ParseRecord("r", SyntheticCard().Text());
  std::erase_if(record.measurements,
                [](const auto& m) { return m.held_out() && m.candidate() != "tile0"; });
  for (v1::Measurement& measurement : record.measurements) measurement.set_planned_candidates(1);
  EXPECT_THAT(FitRecord(record)->at(0).Objection(), HasSubstr("no held-out shape"));
}

TEST(Fit, IsRefusedIfOnlyThePlansGotWorse) {
  Fit fit = SyntheticCard().Fitted();
  fit.held_out.plans_before.Add(0.01);
  fit.held_out.plans_after.Add(0.02);
  EXPECT_THAT(fit.Objection(), HasSubstr("the plans' held-out regret got worse"));
}

TEST(Record, NamesTheDamagedLine) {
  const std::string text = SyntheticCard().Text();
  const auto damage = [&](int line, absl::string_view from, absl::string_view to) {
    const size_t at = text.find(std::string{from}, LineStart(text, line));
    return RecordError(std::string{text}.replace(at, from.size(), std::string{to}));
  };
  EXPECT_THAT(damage(7, "[", "{"), HasSubstr("r.jsonl, line 7: damaged JSON"));
  EXPECT_THAT(damage(8, "\"microseconds\":[", "\"microseconds\":[-"),
              HasSubstr("line 8: a time is not"));
  EXPECT_THAT(damage(9, "\"features\":[", "\"features\":[1,"),
              HasSubstr("line 9: the cost model has 4"));
  EXPECT_THAT(damage(3, "\"model\"", "\"other\""), HasSubstr("line 3: no header names"));
  EXPECT_THAT(damage(1, ":1,", ":2,"), HasSubstr("line 1: the record has format 2"));
  EXPECT_THAT(RecordError(text.substr(LineStart(text, 2))), HasSubstr("line 1: a record of"));
  EXPECT_THAT(RecordError("m,n,k"), HasSubstr("line 1: damaged JSON"));
}

TEST(Record, LosesOnlyALastLineThatWasCutShort) {
  const std::string text = SyntheticCard().Text();
  const Record record = *ParseRecord("r", text.substr(0, LineStart(text, 5) + 20));
  EXPECT_EQ(record.measurements.size(), 3);
  EXPECT_EQ(record.intact_bytes, LineStart(text, 5));
  EXPECT_EQ(ParseRecord("r", text.substr(0, LineStart(text, 5) + 20) + text)->measurements.size(),
            360);
}

TEST(Record, KeepsAWholeLineThatRunsIntoAHeader) {
  const std::string text = SyntheticCard().Text();
  const std::string header = text.substr(0, LineStart(text, 2));
  EXPECT_EQ(ParseRecord("r", text.substr(0, text.size() - 1) + header)->measurements.size(), 360);
}

TEST(Record, JoinsRunsOfOneCardOnly) {
  const std::string text = SyntheticCard().Text();
  const std::string resaved = "\ufeff" + absl::StrReplaceAll(text, {{"\n", "\r\n"}});
  EXPECT_EQ(ParseRecord("r", text + resaved)->measurements.size(), 360);
  EXPECT_THAT(RecordError(text + SyntheticCard{.gpu_model = "Other"}.Text()),
              HasSubstr("line 362: a run on \"Other\""));

  EXPECT_THAT(RecordError(text + absl::StrReplaceAll(text, {{"\"held_out\":true,", ""}})),
              HasSubstr("line 387: N = 3, K = 0 would be both a training and a held-out shape"));

  const std::string renamed =
      absl::StrReplaceAll(text.substr(0, LineStart(text, 2)), {{"idle", "busy"}});
  EXPECT_THAT(std::string{FitRecord(*ParseRecord("r", text + renamed)).status().message()},
              HasSubstr("--refresh-features"));
}

TEST(Fit, IgnoresAModelThatHasNoMeasurement) {
  Record record = *ParseRecord("r", SyntheticCard().Text());
  record.header.add_cost_models()->set_name("unmeasured");
  const auto fits = FitRecord(record);
  ASSERT_TRUE(fits.ok()) << fits.status();
  EXPECT_EQ(fits->size(), 1);
}

TEST(Report, IsSelfContainedAndKeepsTextAsText) {
  const Record record = *ParseRecord("r", SyntheticCard{.gpu_model = "<script>"}.Text());
  const std::string html = HtmlReport(record, *FitRecord(record));
  EXPECT_THAT(html, HasSubstr("&lt;script&gt;"));
  EXPECT_THAT(html, HasSubstr("<rect"));
  for (const char* absent : {"<script", "src=", "href=", "nan"})
    EXPECT_THAT(html, Not(HasSubstr(absent)));
}

Request Over(Range m, int64_t n, int64_t k) {
  Request request = {.m = m};
  request.key.mutable_shape()->set_n(n);
  request.key.mutable_shape()->set_k(k);
  return request;
}

TEST(Shapes, EachFamilyBringsItsOwn) {
  const auto describe = [](const std::string& op, bool held_out) {
    v1::RequestKey key;
    key.set_op(op);
    const auto requests = BuiltInShapes(testing::RegisteredFamilies(), key, held_out).value();
    const v1::RequestKey& first = requests.front().key;
    return absl::StrCat(requests.size(), " from ", FormatRange(requests.front().m), "x",
                        first.shape().n(), "x", first.shape().k(), " groups=", first.groups());
  };
  EXPECT_EQ(describe("", false), "132 from 1..8192x2112x7168 groups=1");
  EXPECT_EQ(describe("gemm", true), "12 from 1..8192x4992x6656 groups=1");
  EXPECT_EQ(describe("masked", false), "6 from 1..512x4096x7168 groups=8");
  EXPECT_EQ(describe("grouped-contiguous", true), "6 from 512..16384x3072x4096 groups=16");
  EXPECT_EQ(describe("grouped-stacked", false), "6 from 512..16384x4096x7168 groups=8");
  EXPECT_EQ(describe("hc-prenorm", false), "14 from 1..8192x24x4096 groups=1");
  EXPECT_EQ(describe("hc-prenorm", true), "4 from 1..8192x24x11520 groups=1");
}

TEST(Shapes, TheBuiltInOnesDoNotReplaceAGivenDimension) {
  v1::RequestKey key;
  key.mutable_shape()->set_k(128);
  EXPECT_THAT(BuiltInShapes(testing::RegisteredFamilies(), key, false).status().ToString(),
              HasSubstr("have their own n and k"));
}

TEST(Shapes, ARangeIsSpreadToOneOfItsEnds) {
  for (int64_t n = 128; n < 4096; n += 128) {
    const std::vector<int64_t> rows = SpreadOverRange(Over({1, 8192}, n, 7168), 8);
    EXPECT_GE(rows.size(), 7);
    EXPECT_TRUE(std::is_sorted(rows.begin(), rows.end()));
    EXPECT_TRUE(rows.front() == 1 || rows.back() == 8192);
  }
  EXPECT_THAT(SpreadOverRange(Over({100, 100}, 128, 128), 8), ::testing::ElementsAre(100));
}

}  // namespace
}  // namespace kiln::tools::calibrate
