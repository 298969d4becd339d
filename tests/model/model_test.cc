#include "client/cli/model/model.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/support/temp_dir.h"

namespace kiln::model {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::UnorderedElementsAre;

// Fragments of a config. Where a field repeats, the last one counts.
constexpr char kFp8[] =
    R"("quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},)";
constexpr char kLatentMoe[] = R"(
  "hidden_size": 7168, "intermediate_size": 18432, "first_k_dense_replace": 3,
  "num_attention_heads": 128, "num_key_value_heads": 128, "q_lora_rank": 1536, "kv_lora_rank": 512,
  "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "num_experts_per_tok": 8,
  "n_routed_experts": 256, "n_shared_experts": 1, "moe_intermediate_size": 2048,)";
constexpr char kGroupedQuery[] = R"(
  "hidden_size": 4096, "intermediate_size": 12288, "num_attention_heads": 64,
  "num_key_value_heads": 4, "head_dim": 128,)";
constexpr char kOnlyExperts[] = R"(
  "num_experts": 128, "moe_intermediate_size": 1536, "decoder_sparse_step": 1,
  "mlp_only_layers": [],)";

template <typename... Fragments>
std::string Json(const Fragments&... fragments) {
  return absl::StrCat("{", fragments..., R"("model_type": "any"})");
}

absl::StatusOr<Workload> Read(const std::string& config, const Deployment& deployment = {}) {
  const testing::TempDir folder;
  testing::WriteFile(folder / "config.json", config);
  return ReadWorkload(folder.path(), deployment);
}

// Each as "op dtype NxK", with a group count and a largest M where there is one.
std::vector<std::string> Problems(const std::string& config, const Deployment& deployment = {}) {
  const absl::StatusOr<Workload> workload = Read(config, deployment);
  if (!workload.ok()) return {workload.status().ToString()};
  std::vector<std::string> problems;
  for (const Problem& p : workload->problems) {
    problems.push_back(absl::StrCat(p.op, " ", p.dtype, " ", p.n, "x", p.k,
                                    p.groups > 1 ? absl::StrCat(" g", p.groups) : "",
                                    p.max_m > 0 ? absl::StrCat(" m", p.max_m) : ""));
  }
  return problems;
}

std::string Error(const std::string& config, const Deployment& deployment = {}) {
  return std::string(Read(config, deployment).status().message());
}

TEST(Model, LatentAttentionWithExperts) {
  EXPECT_THAT(
      Problems(Json(kLatentMoe, kFp8), {.tp = 8}),
      UnorderedElementsAre(
          "gemm fp8 2112x7168", "gemm fp8 3072x1536", "gemm fp8 4096x512", "gemm fp8 7168x2048",
          "gemm fp8 4608x7168", "gemm fp8 7168x2304", "gemm fp8 512x7168", "gemm fp8 7168x256",
          "grouped-contiguous fp8 512x7168 g256", "grouped-masked fp8 512x7168 g256",
          "grouped-contiguous fp8 7168x256 g256", "grouped-masked fp8 7168x256 g256"));
  EXPECT_THAT(Read(Json(kLatentMoe, kFp8))->notes, IsEmpty());
}

TEST(Model, DataParallelAttentionIsWholeAndSendsEveryBatchOn) {
  EXPECT_THAT(
      Problems(Json(kLatentMoe, kFp8), {.tp = 8, .ep = 8, .dp_attention = true, .max_tokens = 100}),
      IsSupersetOf({"gemm fp8 24576x1536 m100", "gemm fp8 7168x16384 m100",
                    "gemm fp8 4608x7168 m800", "grouped-masked fp8 4096x7168 g32 m800",
                    "grouped-contiguous fp8 7168x2048 g32 m10496"}));
}

TEST(Model, LatentAttentionWithNoQueryRank) {
  EXPECT_THAT(Problems(Json(kLatentMoe, R"("q_lora_rank": null,)"), {.tp = 8}),
              IsSupersetOf({"gemm bf16 576x7168", "gemm bf16 3072x7168"}));
}

TEST(Model, KeyHeadsRepeatAndAModelOfOnlyExpertsHasNoMlp) {
  EXPECT_THAT(
      Problems(Json(kGroupedQuery, kOnlyExperts, kFp8), {.tp = 8, .ep = 2}),
      ElementsAre("gemm fp8 1280x4096", "gemm fp8 4096x1024", "grouped-contiguous fp8 768x4096 g64",
                  "grouped-masked fp8 768x4096 g64", "grouped-contiguous fp8 4096x384 g64",
                  "grouped-masked fp8 4096x384 g64"));
  EXPECT_THAT(Problems(Json(kGroupedQuery, kOnlyExperts, R"("mlp_only_layers": [0],)")),
              Contains("gemm bf16 24576x4096"));
}

TEST(Model, EqualProblemsAreListedOnce) {
  const auto workload = Read(Json(kGroupedQuery, R"("intermediate_size": 8192,)"));
  ASSERT_EQ(workload->problems.size(), 3);
  EXPECT_EQ(workload->problems[1].layers, "o_proj, down_proj");
}

TEST(Model, NamesWhatItSkips) {
  const std::string config = Json(kGroupedQuery, kOnlyExperts, kFp8,
                                  R"("o_lora_rank": 1024, "hc_mult": 4, "expert_dtype": "fp4",)");
  EXPECT_THAT(Problems(config), ElementsAre("hc-prenorm tf32 24x16384"));
  EXPECT_THAT(Read(config)->notes,
              ElementsAre(HasSubstr("attention: `o_lora_rank`"), HasSubstr("routed experts")));
  EXPECT_THAT(Read(Json(kGroupedQuery, kFp8, R"("hidden_act": "relu2",)"))->notes,
              ElementsAre(HasSubstr("relu2")));
  EXPECT_THAT(Read(Json(kGroupedQuery, kFp8, R"("expert_count": 8,)"))->notes,
              ElementsAre(HasSubstr("expert_count")));
}

TEST(Model, ABadSplitNamesTheWayOut) {
  const std::string moe = Json(kGroupedQuery, kOnlyExperts, kFp8);
  EXPECT_THAT(Error(moe, {.tp = 8}), AllOf(HasSubstr("is 192"), HasSubstr("--ep 2 or --ep 8")));
  EXPECT_THAT(Error(moe, {.tp = 3}), AllOf(HasSubstr("num_attention_heads"), HasSubstr("--tp")));
  EXPECT_THAT(Error(moe, {.ep = 3}), HasSubstr("experts (128) cannot be split 3 ways"));
  EXPECT_THAT(Error(moe, {.tp = 4, .ep = 6}), HasSubstr("--ep 6 must divide --tp 4"));
  EXPECT_THAT(Error(moe, {.tp = 0}), HasSubstr("--tp must be"));
  EXPECT_THAT(Error(Json(kGroupedQuery), {.tp = 2, .ep = 2}), HasSubstr("no experts"));
  // BF16 has no blocks to cut.
  EXPECT_TRUE(Read(moe, {.tp = 8, .dtype = "BF16"}).ok());
}

TEST(Model, RefusesWeightsThatNoKernelTakes) {
  for (const auto& [fields, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"("quantization_config": {"quant_method": "awq"},)", "awq"},
           {R"("quantization_config": {"quant_method": "fp8"},)", "per tensor"},
           {R"("quantization_config": {"weight_block_size": [1, 32]},)", "1, 32"},
           {R"("torch_dtype": "float16",)", "float16"}}) {
    EXPECT_THAT(Error(Json(kGroupedQuery, fields)), AllOf(HasSubstr(cause), HasSubstr("--dtype")));
    EXPECT_TRUE(Read(Json(kGroupedQuery, fields), {.dtype = "fp8"}).ok());
  }
  const testing::TempDir folder;
  testing::WriteFile(folder / "config.json", Json(kGroupedQuery));
  testing::WriteFile(folder / "hf_quant_config.json", "{}");
  EXPECT_THAT(ReadWorkload(folder.path(), {}).status().ToString(), HasSubstr("ModelOpt"));
}

TEST(Model, OtherSpellingsOfAConfigReadAlike) {
  const std::string clean = Json(kGroupedQuery, kFp8);
  std::string utf16 = "\xFF\xFE";
  for (const char c : clean) utf16 += {c, '\0'};
  for (const std::string& config : {
           "\xEF\xBB\xBF" + clean,
           utf16,
           absl::StrCat("// it's \"mine\n{", kGroupedQuery, kFp8, "/* , */\r\n}"),
           Json(kGroupedQuery, kFp8, R"("limit": [-Infinity, NaN,], "note": "NaN \" ,}",)"),
           Json(kGroupedQuery, kFp8, R"("hidden_size": "4096", "head_dim": 128.0,)"),
           Json(kGroupedQuery, R"("hidden_act": " SiLU", "quantization_config":
               {"quant_method": "FP8", "weight_block_size": [128.0, 128.0]},)"),
           Json(kFp8, R"("hidden_size": 1, "text_config": )", Json(kGroupedQuery), ","),
           Json(kGroupedQuery, R"("quantization_config": {"quant_method": "compressed-tensors",
               "config_groups": {"group_0": {"weights":
                 {"type": "float", "num_bits": 8, "block_structure": [128, 128]}}}},)"),
       }) {
    EXPECT_THAT(Problems(config), ElementsAre("gemm fp8 9216x4096", "gemm fp8 4096x8192",
                                              "gemm fp8 24576x4096", "gemm fp8 4096x12288"))
        << config;
  }
}

TEST(Model, ABadFileNamesItsFault) {
  EXPECT_THAT(Error("{\n\"a\": 1\n\"b\": 2}"),
              AllOf(HasSubstr("config.json"), HasSubstr("line 3")));
  EXPECT_THAT(Error(""), HasSubstr("not JSON"));
  EXPECT_THAT(Error("[]"), HasSubstr("JSON array"));
  EXPECT_THAT(Error("{}"), HasSubstr("no `hidden_size`"));
  for (const char* size : {"-1", "1.5", "1e30", "NaN", "true", "[1, 2]", "\"\\u001b[2J\""}) {
    EXPECT_THAT(Error(Json(kGroupedQuery, R"("head_dim": )", size, ",")),
                AllOf(HasSubstr("`head_dim` must be"), ::testing::Not(HasSubstr("\x1b"))));
  }
  EXPECT_THAT(Error(Json(R"("deep": )", std::string(100'000, '['), std::string(100'000, ']'), ",")),
              HasSubstr("no `hidden_size`"));
  EXPECT_FALSE(Read(Json(kGroupedQuery) + std::string(5 << 20, ' ')).ok());
}

}  // namespace
}  // namespace kiln::model
