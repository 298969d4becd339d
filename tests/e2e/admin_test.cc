#include <limits>

#include "tests/e2e/node.h"

namespace kiln::testing {
namespace {

v1::ListProfilesResponse ListProfiles(const Node& node) {
  return Must(node.rpc().Call<v1::ListProfilesResponse>("Calibration/ListProfiles",
                                                        v1::ListProfilesRequest()));
}

absl::Status ApplyProfiles(const Node& node, const std::vector<v1::CostModel>& models) {
  v1::ApplyProfilesRequest request;
  for (const v1::CostModel& model : models) *request.add_profiles()->mutable_model() = model;
  return node.rpc().Call<v1::ApplyProfilesResponse>("Calibration/ApplyProfiles", request).status();
}

v1::ExplainResponse ExplainFor(const Node& node, const std::string& gpu_model) {
  v1::RequestKey key = GemmKey(4096, 512);
  key.mutable_shape()->set_k(7168);
  key.set_gpu_model(gpu_model);
  return Must(node.rpc().Explain(key));
}

// A model of the card "odd", on which only one feature costs, such that it chooses another variant.
v1::CostModel OddModel(const Node& node) {
  const v1::ExplainResponse shipped = ExplainFor(node, "odd");
  v1::CostModel model = shipped.cost_model();
  model.set_gpu_model("odd");
  for (int feature = 0; feature < model.coefficients_size(); ++feature) {
    for (int i = 0; i < model.coefficients_size(); ++i)
      model.set_coefficients(i, i == feature ? 1 : 0);
    Must(ApplyProfiles(node, {model}));
    if (ExplainFor(node, "odd").variant().name() != shipped.variant().name()) return model;
  }
  throw std::runtime_error("no profile changes the plan");
}

TEST(Admin, TheCapEvictsTheLeastRecentlyUsedButNoPin) {
  Node node;
  const std::string pinned = node.Get(128).metadata().source_key();
  EXPECT_THAT(Must(node.rpc().Pin(pinned.substr(0, 12))).source_keys(),
              ::testing::ElementsAre(pinned));
  node.Get(256);
  node.Get(512);
  node.Get(256);
  node.options().flags = {"--max-cache-size", std::to_string(node.Stats().bytes() - 1)};
  node.Restart();
  EXPECT_EQ(node.Stats().evictions(), 1);
  EXPECT_TRUE(node.Get(256).cache_hit());
  EXPECT_EQ(Must(node.rpc().EvictAll()).entries(), 1);
  EXPECT_TRUE(node.Get(128).cache_hit());
  Must(node.rpc().Pin(pinned, false));
  EXPECT_EQ(Must(node.rpc().EvictAll()).entries(), 0);
}

TEST(Admin, ReplayingTheHistoryRefillsAnEmptiedStore) {
  Node node;
  Must(node.rpc().Get(GemmKey(128, 1)));
  Must(node.rpc().Get(GemmKey(128, 16)));
  v1::RequestKey forced = GemmKey(128);
  forced.set_force_tile(Must(node.rpc().Explain(forced)).variant().name());
  Must(node.rpc().Get(forced));
  Must(node.rpc().EvictAll());
  node.Restart();

  const auto history =
      Must(node.rpc().Call<v1::HistoryResponse>("Admin/History", v1::HistoryRequest()));
  ASSERT_EQ(history.entries_size(), 1);
  EXPECT_EQ(history.entries(0).requests(), 2);
  EXPECT_EQ(history.entries(0).key().shape().n(), 128);
  v1::ReplayRequest request;
  request.set_id(history.entries(0).id());
  Must(node.rpc().Call<v1::ReplayResponse>("Admin/Replay", request));
  for (const int m : {1, 9, 16}) EXPECT_TRUE(Must(node.rpc().Get(GemmKey(128, m))).cache_hit());
}

TEST(Profiles, OneServesOnlyItsCardSurvivesARestartAndCanBeRemoved) {
  Node node;
  const std::string shipped = ExplainFor(node, "").variant().name();
  OddModel(node);
  node.Restart();
  EXPECT_NE(ExplainFor(node, "odd").variant().name(), shipped);
  EXPECT_EQ(ExplainFor(node, "odd 2").variant().name(), shipped);
  EXPECT_EQ(ExplainFor(node, "").variant().name(), shipped);
  EXPECT_EQ(ListProfiles(node).entries_size(), 1);

  v1::RemoveProfilesRequest request;
  request.set_gpu_model("odd");
  const auto remove = [&] {
    return node.rpc().Call<v1::RemoveProfilesResponse>("Calibration/RemoveProfiles", request);
  };
  EXPECT_EQ(Must(remove()).removed(), 1);
  EXPECT_THAT(remove(), FailsWith(StatusCode::kNotFound, R"("odd")"));
  EXPECT_EQ(ExplainFor(node, "odd").variant().name(), shipped);
}

TEST(Profiles, OneBadProfileRefusesAll) {
  const Node node;
  v1::CostModel good = ExplainFor(node, "").cost_model();
  good.set_gpu_model("card");
  std::vector<v1::CostModel> bad(5, good);
  bad[0].clear_gpu_model();
  bad[1].set_name("unknown");
  bad[2].set_feature_names(0, "renamed");
  bad[3].set_coefficients(0, std::numeric_limits<double>::quiet_NaN());
  bad[4].add_coefficients(1);
  for (const v1::CostModel& model : bad) {
    EXPECT_THAT(ApplyProfiles(node, {good, model}),
                FailsWith(StatusCode::kInvalidArgument, "profile"));
  }
  EXPECT_EQ(ListProfiles(node).entries_size(), 0);
}

TEST(Bundles, AnExportOfProfilesAloneReplacesNoKernel) {
  const Node node;
  node.Get(128);
  OddModel(node);
  std::vector<std::string> command = {KILN_COMMAND, "--socket", node.socket(), "export",
                                      node.dir() / "bundle"};
  ASSERT_THAT(RunToEnd(command), ExitsWith(0, "1 kernel and 1 profile"));
  command.emplace_back("--pinned");
  EXPECT_THAT(RunToEnd(command), ExitsWith(1, "is left as it was"));
}

TEST(Bundles, ServeCubinsAndProfilesOnANodeWithNoToolkit) {
  const Node builder;
  const std::string cubin = builder.Get(128).cubin();
  const v1::CostModel model = OddModel(builder);
  const std::string bundle = Must(builder.rpc().Export());
  WriteFile(builder.dir() / "bundle", bundle);

  const std::vector<std::string> no_toolkit = {"--toolkit", builder.dir() / "absent"};
  Node importer({.flags = no_toolkit});
  EXPECT_FALSE(importer.Serving());
  EXPECT_THAT(importer.Stats().problems(), ::testing::Contains(HasSubstr("NVRTC")));
  EXPECT_EQ(Must(importer.rpc().Import(bundle, /*pin=*/true)).summary().entries(), 1);
  EXPECT_TRUE(Eventually([&] { return importer.Serving(); }));
  EXPECT_EQ(importer.Stats().pinned_entries(), 1);
  importer.Restart();

  Node reader({.flags = no_toolkit, .start = false});
  reader.options().flags.push_back("--bundle=" + builder.dir() / "bundle");
  reader.Start();
  for (const Node* node : {&importer, &reader}) {
    EXPECT_TRUE(node->Serving());
    EXPECT_TRUE(node->Get(128).cubin() == cubin);
    EXPECT_EQ(ExplainFor(*node, "odd").cost_model().DebugString(), model.DebugString());
    EXPECT_THAT(node->rpc().Get(GemmKey(256)),
                FailsWith(StatusCode::kFailedPrecondition, "neither the store nor a bundle"));
  }
  EXPECT_EQ(reader.Stats().bundle_hits(), 1);
  EXPECT_EQ(reader.Stats().entries(), 0);
}

TEST(Bundles, ADamagedOrNewerOneIsRefusedWhole) {
  const Node node;
  node.Get(128);
  node.Get(256);
  std::string bundle = Must(node.rpc().Export());
  Must(node.rpc().EvictAll());
  bundle[bundle.size() * 3 / 4] ^= 1;
  EXPECT_THAT(node.rpc().Import(bundle), FailsWith(StatusCode::kDataLoss, "damaged"));
  WriteFile(node.dir() / "bad", bundle);
  EXPECT_THAT(RunKilnd(node.dir() / "s", node.dir() / "other", {"--bundle", node.dir() / "bad"}),
              ExitsWith(1, "bad: the bundle is damaged"));
  bundle[8] = 2;
  EXPECT_THAT(node.rpc().Import(bundle), FailsWith(StatusCode::kUnimplemented, "version 2"));
  EXPECT_EQ(node.Stats().entries(), 0);
}

}  // namespace
}  // namespace kiln::testing
