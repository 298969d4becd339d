#include "client/tools/model/model.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "tests/support/temp_dir.h"

namespace kiln::tools::model {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::Not;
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
  return absl::StrCat(R"({"model_type": "llama",)", fragments..., R"("vocab_size": 1000})");
}

absl::StatusOr<RequestList> Read(const std::string& config, const Deployment& deployment = {}) {
  const testing::TempDir folder;
  testing::WriteFile(folder / "config.json", config);
  return ReadModel(folder.path(), deployment);
}

// Each as "op dtype NxK", with a group count and a largest M where there is one. Contiguous and
// masked groups go by their layout.
std::vector<std::string> Problems(const std::string& config, const Deployment& deployment = {}) {
  const absl::StatusOr<RequestList> list = Read(config, deployment);
  if (!list.ok()) return {list.status().ToString()};
  std::vector<std::string> problems;
  for (const auto& [layers, key, m, kernels] : list->requests) {
    if (!key.has_shape()) {
      problems.push_back(absl::StrCat(key.op(), " ", key.parameters()));
      continue;
    }
    problems.push_back(absl::StrCat(key.group_layout().empty() ? key.op() : key.group_layout(), " ",
                                    key.dtype(), " ", key.shape().n(), "x", key.shape().k(),
                                    key.groups() > 1 ? absl::StrCat(" g", key.groups()) : "",
                                    m.last < kLargestM ? absl::StrCat(" m", m.last) : ""));
  }
  return problems;
}

std::vector<std::string> Notes(const std::string& config, const Deployment& deployment = {}) {
  return Read(config, deployment).value().notes;
}

std::string Error(const std::string& config, const Deployment& deployment = {}) {
  return std::string(Read(config, deployment).status().message());
}

TEST(Model, WholeExpertLayersAreThoseThatAPlugInTakes) {
  const auto expert_layers = [](const std::string& config, const Deployment& deployment) {
    std::vector<std::string> problems = Problems(config, deployment);
    std::erase_if(problems, [](const std::string& line) { return !line.starts_with("moe "); });
    return problems;
  };
  const std::string deepseek = Json(kLatentMoe, kFp8);
  EXPECT_THAT(expert_layers(deepseek, {.tp = 8, .ep = 8, .layers_of = "vllm"}),
              ElementsAre(HasSubstr("width=2048,experts=32,all_experts=256,top_k=8")));
  EXPECT_THAT(expert_layers(deepseek, {.tp = 8, .layers_of = "sglang"}),
              ElementsAre(HasSubstr("experts=256,all_experts=0,top_k=8"),
                          HasSubstr("experts=257,all_experts=0,top_k=9")));
  EXPECT_THAT(
      expert_layers(deepseek, {.tp = 8, .ep = 8, .dp_attention = true, .layers_of = "vllm"}),
      IsEmpty());
  EXPECT_THAT(expert_layers(Json(kGroupedQuery, kOnlyExperts, kFp8, R"("num_experts_per_tok": 8,)"),
                            {.tp = 8, .layers_of = "vllm"}),
              IsEmpty());
}

TEST(Model, VllmHasPlainScalesForFewRowsAlone) {
  const auto largest_plain_m = [](const Deployment& deployment) {
    std::set<int64_t> largest;
    const RequestList list = Read(Json(kLatentMoe, kFp8), deployment).value();
    for (const auto& [layers, key, m, kernels] : list.requests) {
      if (key.op() == "linear" && key.parameters().ends_with("plain")) largest.insert(m.last);
    }
    return largest;
  };
  EXPECT_THAT(largest_plain_m({.layers_of = "vllm"}), ElementsAre(31));
  EXPECT_THAT(largest_plain_m({.layers_of = "vllm", .batch_invariant = true}), IsEmpty());
  EXPECT_THAT(largest_plain_m({.layers_of = "sglang"}), ElementsAre(kLargestM));
}

TEST(Model, LatentAttentionWithExperts) {
  EXPECT_THAT(Problems(Json(kLatentMoe, kFp8), {.tp = 8}),
              UnorderedElementsAre("gemm fp8 2112x7168", "gemm fp8 3072x1536", "gemm fp8 4096x512",
                                   "gemm fp8 7168x2048", "gemm fp8 4608x7168", "gemm fp8 7168x2304",
                                   "gemm fp8 512x7168", "gemm fp8 7168x256",
                                   "index fp8 512x7168 g256", "prefix-sum fp8 512x7168 g256",
                                   "prefix-sum fp8 7168x256 g256", "counts fp8 512x7168 g256",
                                   "index fp8 7168x256 g256", "counts fp8 7168x256 g256"));
  EXPECT_THAT(Notes(Json(kLatentMoe, kFp8), {.tp = 8, .ep = 8}), IsEmpty());
}

TEST(Model, DataParallelAttentionIsWholeAndSendsEveryBatchOn) {
  EXPECT_THAT(
      Problems(Json(kLatentMoe, kFp8), {.tp = 8, .ep = 8, .dp_attention = true, .max_tokens = 100}),
      IsSupersetOf({"gemm fp8 24576x1536 m100", "gemm fp8 7168x16384 m100",
                    "gemm fp8 4608x7168 m800", "counts fp8 4096x7168 g32 m800",
                    "index fp8 7168x2048 g32 m10496"}));
}

TEST(Model, LatentAttentionWithNoQueryRank) {
  EXPECT_THAT(Problems(Json(kLatentMoe, R"("q_lora_rank": null,)"), {.tp = 8}),
              IsSupersetOf({"gemm bf16 576x7168", "gemm bf16 3072x7168"}));
}

TEST(Model, KeyHeadsRepeatAndAModelOfOnlyExpertsHasNoMlp) {
  EXPECT_THAT(Problems(Json(kGroupedQuery, kOnlyExperts, kFp8), {.tp = 8, .ep = 2}),
              ElementsAre("gemm fp8 1280x4096", "gemm fp8 4096x1024", "index fp8 768x4096 g64",
                          "prefix-sum fp8 768x4096 g64", "counts fp8 768x4096 g64",
                          "index fp8 4096x384 g64", "prefix-sum fp8 4096x384 g64",
                          "counts fp8 4096x384 g64"));
  EXPECT_THAT(Problems(Json(kGroupedQuery, kOnlyExperts, R"("mlp_only_layers": [0],)")),
              Contains("gemm bf16 24576x4096"));
  EXPECT_THAT(
      Problems(Json(kGroupedQuery, kOnlyExperts, R"("moe_layers": [1], "num_hidden_layers": 2,)")),
      Contains("gemm bf16 24576x4096"));
}

TEST(Model, EqualProblemsAreListedOnce) {
  const auto list = Read(Json(kGroupedQuery, R"("intermediate_size": 8192,)"));
  ASSERT_EQ(list->requests.size(), 3);
  EXPECT_EQ(list->requests[1].origin, "o_proj, down_proj");
}

TEST(Model, ExpertParallelismAlsoRunsTheSharedExpertUnsplit) {
  const std::string config = Json(kLatentMoe, kFp8);
  EXPECT_THAT(Problems(config, {.tp = 16, .ep = 16}),
              IsSupersetOf({"gemm fp8 4096x7168", "gemm fp8 7168x2048", "gemm fp8 256x7168"}));
  // Its width cannot be split 72 ways, and 32 more experts make 4 for each rank.
  const Deployment wide = {.tp = 72, .ep = 72, .dp_attention = true};
  EXPECT_THAT(Problems(config, wide),
              IsSupersetOf({"gemm fp8 4096x7168", "counts fp8 4096x7168 g4"}));
  EXPECT_THAT(Notes(config, wide), ElementsAre(HasSubstr("assuming 32 redundant")));
  EXPECT_THAT(Problems(config, {.ep = 32, .redundant_experts = 32}),
              Contains("counts fp8 4096x7168 g9"));
}

TEST(Model, AnMlpTooNarrowForWideExpertParallelismStaysWhole) {
  const std::string config = Json(kLatentMoe, kFp8);
  const Deployment wide = {.tp = 32, .ep = 32, .dp_attention = true, .max_tokens = 100};
  EXPECT_THAT(Problems(config, wide),
              IsSupersetOf({"gemm fp8 36864x7168 m100", "gemm fp8 7168x18432 m100",
                            "counts fp8 4096x7168 g8 m3200"}));
  EXPECT_THAT(Notes(config, wide), ElementsAre(HasSubstr("--moe-dense-tp-size 1")));
  EXPECT_THAT(Error(config, {.tp = 32, .ep = 32}), HasSubstr("is 576"));
}

TEST(Model, NamesLayersThatStayOutOfFp8) {
  const auto notes = [](const char* pattern) {
    return Notes(Json(kGroupedQuery, R"("quantization_config": {"weight_block_size": [128, 128],)",
                      R"("modules_to_not_convert": [")", pattern, R"("]},)"));
  };
  for (const char* pattern :
       {"layers.0.self_attn.o_proj", "model.layers.61", "model.layers.0.*", "re:.*mlp.*"}) {
    EXPECT_THAT(notes(pattern), ElementsAre(HasSubstr("--dtype bf16"))) << pattern;
  }
  for (const char* pattern : {"lm_head", "re:.*mlp.gate$", "visual.layers.0"}) {
    EXPECT_THAT(notes(pattern), IsEmpty()) << pattern;
  }
}

TEST(Model, AnExpertsShareIsPaddedToWholeBlocks) {
  const std::string config = Json(kGroupedQuery, kOnlyExperts, kFp8);
  EXPECT_THAT(Problems(config, {.tp = 8}),
              IsSupersetOf({"prefix-sum fp8 512x4096 g128", "prefix-sum fp8 4096x256 g128"}));
  EXPECT_THAT(Notes(config, {.tp = 8}),
              Contains(AllOf(HasSubstr("padded to 256"), HasSubstr("--ep 2 or --ep 8"))));
}

TEST(Model, Llama4HasASharedExpertThatNoFieldNames) {
  for (const char* sign : {R"("model_type": "llama4_text",)", R"("intermediate_size_mlp": 512,)"}) {
    EXPECT_THAT(Problems(Json(kGroupedQuery, R"("num_local_experts": 16,)", sign), {.tp = 8}),
                IsSupersetOf({"gemm bf16 3072x4096", "gemm bf16 4096x1536"}));
  }
}

TEST(Model, TheIndexerIsWholeOnEveryRank) {
  const std::string config =
      Json(kLatentMoe, kFp8, R"("index_n_heads": 64, "index_head_dim": 128,)");
  EXPECT_THAT(Problems(config, {.tp = 8}),
              IsSupersetOf({"gemm fp8 8192x1536", "gemm fp8 128x7168",
                            "mqa-logits heads=64,head_dim=128,form=compressed",
                            "mqa-logits heads=64,head_dim=128,form=plain",
                            "paged-mqa-logits heads=64,head_dim=128,next_n=1"}));
  EXPECT_THAT(Notes(config, {.ep = 8}), IsEmpty());
}

TEST(Model, LogitsFollowTheDraftLayersAndAreSkippedWhereKilnHasNone) {
  const std::string indexer = absl::StrCat(kLatentMoe, kFp8, R"("index_n_heads": 32,
      "index_head_dim": 128,)");
  const auto drafts = Contains("paged-mqa-logits heads=32,head_dim=128,next_n=4");
  EXPECT_THAT(Problems(Json(indexer)), Not(drafts));
  EXPECT_THAT(Problems(Json(indexer, R"("num_nextn_predict_layers": 1,)")), drafts);
  const auto skipped = Contains(HasSubstr("MQA logits"));
  EXPECT_THAT(Notes(Json(indexer), {.on_hopper = false}), skipped);
  EXPECT_THAT(Notes(Json(indexer, R"("index_n_heads": 128,)")), skipped);
  EXPECT_THAT(Problems(Json(indexer, R"("index_n_heads": 16,)")),
              Contains("mqa-logits heads=32,head_dim=128,form=cleaned"));
}

TEST(Model, AttentionWithALowRankOutput) {
  const std::string config = Json(kGroupedQuery, kOnlyExperts, kFp8, R"(
      "model_type": "deepseek_v4", "head_dim": 512, "q_lora_rank": 1024, "o_lora_rank": 1024,
      "o_groups": 8, "hc_mult": 4, "expert_dtype": "fp4",)");
  EXPECT_THAT(Problems(config, {.tp = 8}),
              ElementsAre("gemm fp8 1536x4096", "gemm fp8 4096x1024", "batched fp8 1024x4096",
                          "hc-prenorm tf32 24x16384", "hc-prenorm tf32 24x4096"));
  EXPECT_THAT(
      Problems(config, {.tp = 2}),
      IsSupersetOf({"gemm fp8 16384x1024", "gemm fp8 4096x4096", "batched fp8 1024x4096 g4"}));
  EXPECT_THAT(Notes(config), ElementsAre(HasSubstr("compressors"), HasSubstr("routed experts")));
}

TEST(Model, SlidingWindowLayersHaveTheirOwnHeads) {
  const std::string config = Json(kGroupedQuery, kFp8, R"("head_dim": 192, "v_head_dim": 128,
      "swa_num_key_value_heads": 8, "swa_head_dim": 192, "swa_v_head_dim": 128,)");
  EXPECT_THAT(Problems(config), IsSupersetOf({"gemm fp8 13568x4096", "gemm fp8 14848x4096"}));
  EXPECT_THAT(Problems(config, {.tp = 4}),
              IsSupersetOf({"gemm fp8 3392x4096", "gemm fp8 3712x4096"}));
}

TEST(Model, GatedAndLinearAttention) {
  for (const char* gate : {R"("attn_output_gate": true,)", R"("model_type": "qwen3_next",)"}) {
    const std::string config = Json(kGroupedQuery, kFp8, gate, R"(
        "layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 16,
        "linear_num_value_heads": 32, "linear_key_head_dim": 128, "linear_value_head_dim": 128,)");
    EXPECT_THAT(Problems(config, {.tp = 8}),
                IsSupersetOf({"gemm fp8 2304x4096", "gemm fp8 4096x1024", "gemm fp8 1536x4096",
                              "gemm fp8 4096x512"}));
    EXPECT_THAT(Notes(config), ElementsAre(HasSubstr("in_proj_ba")));
  }
}

TEST(Model, SkipsOnlyTheLayerThatItCannotDescribe) {
  for (const auto& [fields, note] : std::vector<std::pair<std::string, std::string>>{
           {R"("hidden_act": "relu2",)", "relu2"},
           {R"("expert_count": 8,)", "expert_count"},
           {R"("intermediate_size": null,)", "no `intermediate_size`"},
           {R"("intermediate_size": [128, 256],)", "differs from layer to layer"},
           {R"("layers_block_type": ["mamba", "attention"],)", "layers of type `mamba`"},
           {R"("index_n_heads": 8,)", "no `index_head_dim`"},
           {R"("vision_config": {"hidden_size": 64},)", "vision tower"}}) {
    const std::string config = Json(kGroupedQuery, kFp8, fields);
    EXPECT_THAT(Problems(config), Contains("gemm fp8 9216x4096")) << fields;
    EXPECT_THAT(Notes(config), Contains(HasSubstr(note)));
  }
  EXPECT_THAT(Problems(Json(kGroupedQuery, kFp8, R"("kv_lora_rank": 512,)")),
              ElementsAre("gemm fp8 24576x4096", "gemm fp8 4096x12288"));
}

TEST(Model, NamesWhatItCannotVouchFor) {
  const auto notes = [](const char* fields) { return Notes(Json(kGroupedQuery, kFp8, fields)); };
  EXPECT_THAT(
      notes(
          R"("rope_scaling": {"mscale_all_dim": 1}, "rope_theta": 10000, "eos_token_id": [1, 2], "comment": "mine",
                       "architectures": ["Qwen3_5MoeForCausalLM"], "unused_heads": 0,)"),
      IsEmpty());
  EXPECT_THAT(notes(R"("moe_latent_size": 1024, "novelty": 512, "window_heads": 1,)"),
              ElementsAre(HasSubstr("`moe_latent_size`, `novelty`, `window_heads`")));
  EXPECT_THAT(notes(R"("model_type": "novel",)"), ElementsAre(HasSubstr(R"(model type "novel")")));
  EXPECT_THAT(notes(R"("model_type": null,)"), ElementsAre(HasSubstr("no `model_type`")));
}

TEST(Model, SaysWhenAnEngineWouldNotCallKiln) {
  EXPECT_THAT(Notes(Json(kGroupedQuery)), Contains(HasSubstr("would not call Kiln for any BF16")));
  EXPECT_THAT(Notes(Json(kLatentMoe, kFp8), {.tp = 8}),
              ElementsAre(HasSubstr("--moe-backend deep_gemm")));
}

TEST(Model, ABadSplitNamesTheWayOut) {
  const std::string moe = Json(kGroupedQuery, kOnlyExperts, kFp8);
  EXPECT_THAT(Error(moe, {.tp = 16, .ep = 2}),
              AllOf(HasSubstr("is 192"), HasSubstr("--ep 4 or --ep 16")));
  EXPECT_THAT(Error(moe, {.tp = 3}), AllOf(HasSubstr("num_attention_heads"), HasSubstr("--tp")));
  EXPECT_THAT(Error(moe, {.ep = 3, .redundant_experts = 2}),
              HasSubstr("(130) cannot be split 3 ways"));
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
           {R"("quantization_config": {"quant_algo": "FP8"},)", "per tensor"},
           {R"("compression_config": {"quant_method": "gptq"},)", "gptq"},
           {R"("quantization": {"bits": 4},)", "no `weight_block_size`"},
           {R"("torch_dtype": "float16",)", "float16"}}) {
    EXPECT_THAT(Error(Json(kGroupedQuery, fields)),
                AllOf(HasSubstr(cause), HasSubstr("would not call Kiln"), HasSubstr("--dtype")));
    EXPECT_TRUE(Read(Json(kGroupedQuery, fields), {.dtype = "fp8"}).ok());
  }
  const testing::TempDir folder;
  testing::WriteFile(folder / "config.json", Json(kGroupedQuery));
  testing::WriteFile(folder / "hf_quant_config.json", "{}");
  EXPECT_THAT(ReadModel(folder.path(), {}).status().ToString(), HasSubstr("ModelOpt"));
  testing::WriteFile(folder / "hf_quant_config.json",
                     R"({"quantization": {"quant_algo": "FP8_PB_WO"}})");
  EXPECT_EQ(ReadModel(folder.path(), {}).value().requests[0].key.dtype(), "fp8");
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
           Json(kFp8, R"("audio_config": {"hidden_size": 2}, "thinker_config": {"text_config": )",
                Json(kGroupedQuery), "},"),
           Json(R"("a": {"b": {)", kFp8, R"("c": )", Json(kGroupedQuery), "}},"),
           Json(kGroupedQuery, kFp8, R"("hidden_act": "\uff53ilu", "head_dim": [128, 128],)"),
           Json(
               R"("dim": 4096, "hidden_dim": 12288, "n_heads": 64, "n_kv_heads": 4, "head_dim": 128,
               "quantization": {"qscheme_weight": "BLOCK", "block_size_in": 128, "block_size_out": 128},)"),
           Json(kGroupedQuery, R"("compression_config": {"quant_method": "compressed-tensors",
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
  EXPECT_THAT(Error(Json(kGroupedQuery) + "{}"), HasSubstr("not JSON"));
  EXPECT_THAT(Error("{}"), HasSubstr("no `hidden_size`"));
  for (const char* size : {"-1", "1.5", "1e30", "NaN", "true", "\"\\u001b[2J\""}) {
    EXPECT_THAT(Error(Json(kGroupedQuery, R"("head_dim": )", size, ",")),
                AllOf(HasSubstr("`head_dim` must be"), Not(HasSubstr("\x1b"))));
  }
  EXPECT_THAT(Error(Json(R"("deep": )", std::string(100'000, '['), std::string(100'000, ']'), ",")),
              HasSubstr("nested too deeply"));
  EXPECT_FALSE(Read(Json(kGroupedQuery) + std::string(5 << 20, ' ')).ok());
}

}  // namespace
}  // namespace kiln::tools::model
