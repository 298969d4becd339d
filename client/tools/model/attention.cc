#include <algorithm>
#include <set>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/tools/model/doubts.h"
#include "client/tools/model/layers.h"

namespace kiln::tools::model {
namespace {

absl::StatusOr<int64_t> DivisibleHeads(const Config& config, const std::string& field,
                                       const Rank& rank) {
  KILN_ASSIGN_OR_RETURN(const int64_t heads, config.Size(field));
  KILN_RETURN_IF_ERROR(
      Rank::Share(absl::StrCat("`", field, "`"), heads, rank.attention_split()).status());
  return heads;
}

// Qwen's hybrid models have the gate unless they say otherwise.
bool HasOutputGate(const Config& config) {
  if (config.Has("attn_output_gate")) return config.Text("attn_output_gate") == "true";
  const std::string type = ModelType(config);
  return type == "qwen3next" || absl::StartsWith(type, "qwen35");
}

// A field whose name starts with `prefix`, such as "swa_", overrides the plain one.
absl::Status AddGroupedQuery(const Config& config, const std::string& prefix, int64_t hidden,
                             Rank& rank) {
  const auto field = [&](const char* name) {
    return config.Has(prefix + name) ? prefix + name : name;
  };
  const Rank::Split split = rank.attention_split();
  KILN_ASSIGN_OR_RETURN(const int64_t heads,
                        DivisibleHeads(config, field("num_attention_heads"), rank));
  KILN_ASSIGN_OR_RETURN(const int64_t kv_heads, config.Size(field("num_key_value_heads"), heads));
  KILN_ASSIGN_OR_RETURN(int64_t head, config.Size(field("head_dim"), 0));
  if (head == 0 && hidden % heads != 0) return absl::UnimplementedError("there is no `head_dim`");
  if (head == 0) head = hidden / heads;
  const std::string value_field =
      config.Has(prefix + "head_dim") ? prefix + "v_head_dim" : field("v_head_dim");
  KILN_ASSIGN_OR_RETURN(const int64_t value_head, config.Size(value_field, head));
  // With more ranks than key heads, each head is repeated on several.
  const Rank::Split kv_split = {split.ways % kv_heads == 0 ? kv_heads : split.ways, split.remedy};
  KILN_ASSIGN_OR_RETURN(
      const int64_t own_kv_heads,
      Rank::Share(absl::StrCat("`", field("num_key_value_heads"), "`"), kv_heads, kv_split));
  KILN_ASSIGN_OR_RETURN(const int64_t q, rank.ShareOfMatrix("q_proj", heads * head, split));
  KILN_ASSIGN_OR_RETURN(const int64_t o, rank.ShareOfMatrix("o_proj", heads * value_head, split));
  const int64_t gate = HasOutputGate(config) ? q : 0;
  rank.AddLocal(prefix + "qkv_proj", q + gate + own_kv_heads * (head + value_head), hidden);
  rank.AddLocal(prefix + "o_proj", hidden, o);
  return absl::OkStatus();
}

absl::Status AddLatent(const Config& config, int64_t hidden, Rank& rank) {
  const Rank::Split split = rank.attention_split();
  KILN_ASSIGN_OR_RETURN(const int64_t heads, DivisibleHeads(config, "num_attention_heads", rank));
  KILN_ASSIGN_OR_RETURN(const int64_t q_rank, config.Size("q_lora_rank", 0));
  KILN_ASSIGN_OR_RETURN(const int64_t kv_rank, config.Size("kv_lora_rank"));
  KILN_ASSIGN_OR_RETURN(const int64_t nope, config.Size("qk_nope_head_dim"));
  KILN_ASSIGN_OR_RETURN(const int64_t rope, config.Size("qk_rope_head_dim"));
  KILN_ASSIGN_OR_RETURN(const int64_t value, config.Size("v_head_dim"));
  KILN_ASSIGN_OR_RETURN(const int64_t q,
                        rank.ShareOfMatrix("q_b_proj", heads * (nope + rope), split));
  KILN_ASSIGN_OR_RETURN(const int64_t kv,
                        rank.ShareOfMatrix("kv_b_proj", heads * (nope + value), split));
  KILN_ASSIGN_OR_RETURN(const int64_t o, rank.ShareOfMatrix("o_proj", heads * value, split));
  if (q_rank > 0) {
    rank.AddLocal("q_a_proj + kv_a_proj", q_rank + kv_rank + rope, hidden);
    rank.AddLocal("q_b_proj", q, q_rank);
  } else {
    rank.AddLocal("kv_a_proj", kv_rank + rope, hidden);
    rank.AddLocal("q_proj", q, hidden);
  }
  rank.AddLocal("kv_b_proj", kv, kv_rank);
  rank.AddLocal("o_proj", hidden, o);
  return absl::OkStatus();
}

// DeepSeek-V4 has one key-value head, and an output that goes through a low rank in groups of
// heads.
absl::Status AddLowRankOutput(const Config& config, int64_t hidden, Rank& rank) {
  const Rank::Split split = rank.attention_split();
  KILN_ASSIGN_OR_RETURN(const int64_t heads, DivisibleHeads(config, "num_attention_heads", rank));
  KILN_ASSIGN_OR_RETURN(const int64_t head, config.Size("head_dim"));
  KILN_ASSIGN_OR_RETURN(const int64_t q_rank, config.Size("q_lora_rank"));
  KILN_ASSIGN_OR_RETURN(const int64_t o_rank, config.Size("o_lora_rank"));
  KILN_ASSIGN_OR_RETURN(const int64_t groups, config.Size("o_groups"));
  KILN_ASSIGN_OR_RETURN(const int64_t own_groups, Rank::Share("`o_groups`", groups, split));
  KILN_ASSIGN_OR_RETURN(const int64_t q, rank.ShareOfMatrix("wq_b", heads * head, split));
  KILN_ASSIGN_OR_RETURN(const int64_t draft_layers, config.Size("num_nextn_predict_layers", 0));
  rank.AddLocal("wq_a + wkv", q_rank + head, hidden);
  rank.AddLocal("wq_b", q, q_rank);
  rank.AddLocal("wo_b", hidden, own_groups * o_rank);
  if (draft_layers > 0) rank.AddLocal("draft e_proj, draft h_proj", hidden, hidden);
  if (rank.deployment().dtype == "fp8") {
    rank.AddProduct("wo_a", "batched", "fp8", o_rank, heads * head / groups, own_groups);
  } else {
    rank.Skip("attention's wo_a", "Kiln's batched product is only for FP8");
  }
  rank.Skip("attention's compressors", "engines run them on their own kernels");
  return absl::OkStatus();
}

absl::Status AddSoftmaxAttention(const Config& config, int64_t hidden, Rank& rank) {
  if (config.Has("o_lora_rank")) return AddLowRankOutput(config, hidden, rank);
  if (config.Has("kv_lora_rank")) return AddLatent(config, hidden, rank);
  // With these, the other fields would pass for GQA.
  const std::string unfamiliar =
      config.FirstOf({"q_lora_rank", "compress_ratios", "block_configs", "multi_query",
                      "num_kv_heads", "multi_query_group_num"});
  if (!unfamiliar.empty()) {
    return absl::UnimplementedError(
        absl::StrCat("`", unfamiliar, "` shows that it is neither GQA nor MLA"));
  }
  KILN_RETURN_IF_ERROR(AddGroupedQuery(config, "", hidden, rank));
  if (config
          .FirstOf({"swa_num_attention_heads", "swa_num_key_value_heads", "swa_head_dim",
                    "swa_v_head_dim"})
          .empty()) {
    return absl::OkStatus();
  }
  return rank.SkipIfUnknown("sliding-window attention",
                            AddGroupedQuery(config, "swa_", hidden, rank));
}

absl::Status AddLogits(const Config& config, int64_t heads, int64_t head, Rank& rank) {
  constexpr char kLayer[] = "indexer logits";
  heads = std::max<int64_t>(heads, 32);  // Engines pad fewer.
  if (!rank.deployment().on_hopper || (heads != 32 && heads != 64) ||
      (head != 32 && head != 64 && head != 128)) {
    rank.Skip("the indexer's MQA logits",
              "Kiln has them on Hopper, for 32 or 64 heads of 32, 64 or 128");
    return absl::OkStatus();
  }
  const std::string sizes = absl::StrCat("heads=", heads, ",head_dim=", head);
  // vLLM's prefill compresses its rows, and SGLang's takes each form for some model.
  for (const char* form : {"compressed", "plain", "cleaned"}) {
    rank.AddOp(kLayer, "mqa-logits", absl::StrCat(sizes, ",form=", form));
  }
  // Speculative decoding checks several tokens of a request at once.
  KILN_ASSIGN_OR_RETURN(const int64_t draft_layers, config.Size("num_nextn_predict_layers", 0));
  for (int tokens = 1; tokens <= (draft_layers > 0 ? 4 : 1); tokens *= 2) {
    rank.AddOp(kLayer, "paged-mqa-logits", absl::StrCat(sizes, ",next_n=", tokens));
  }
  return absl::OkStatus();
}

// Every rank holds the whole indexer.
absl::Status AddIndexer(const Config& config, int64_t hidden, Rank& rank) {
  KILN_ASSIGN_OR_RETURN(const int64_t heads, config.Size("index_n_heads"));
  KILN_ASSIGN_OR_RETURN(const int64_t head, config.Size("index_head_dim"));
  KILN_ASSIGN_OR_RETURN(const int64_t q_rank, config.Size("q_lora_rank"));
  rank.AddLocal("indexer wq_b", heads * head, q_rank);
  // Only SGLang runs this in FP8, and DeepSeek-V4 has a compressor in its place.
  if (!config.Has("o_lora_rank")) rank.AddLocal("indexer wk", head, hidden);
  return AddLogits(config, heads, head, rank);
}

// Adds Gated DeltaNet, as in Qwen3-Next.
absl::Status AddLinearAttention(const Config& config, int64_t hidden, Rank& rank) {
  const Rank::Split split = rank.attention_split();
  KILN_ASSIGN_OR_RETURN(const int64_t key_heads,
                        DivisibleHeads(config, "linear_num_key_heads", rank));
  KILN_ASSIGN_OR_RETURN(const int64_t value_heads,
                        DivisibleHeads(config, "linear_num_value_heads", rank));
  KILN_ASSIGN_OR_RETURN(const int64_t key_head, config.Size("linear_key_head_dim"));
  KILN_ASSIGN_OR_RETURN(const int64_t value_head, config.Size("linear_value_head_dim"));
  KILN_ASSIGN_OR_RETURN(const int64_t key,
                        rank.ShareOfMatrix("in_proj_qkvz", key_heads * key_head, split));
  KILN_ASSIGN_OR_RETURN(const int64_t value,
                        rank.ShareOfMatrix("out_proj", value_heads * value_head, split));
  rank.AddLocal("in_proj_qkvz", 2 * key + 2 * value, hidden);
  rank.AddLocal("out_proj", hidden, value);
  if (rank.deployment().dtype == "bf16") {
    rank.AddLocal("in_proj_ba", 2 * value_heads / split.ways, hidden);
  } else {
    rank.Skip("linear attention's in_proj_ba",
              "it is narrower than an FP8 block, and stays in BF16");
  }
  return absl::OkStatus();
}

// Names the kinds of layer in a hybrid model that nothing above describes.
void SkipOtherLayerTypes(const Config& config, Rank& rank) {
  std::set<std::string> known = {
      "attention", "full_attention", "sliding_attention", "chunked_attention", "mlp", "moe"};
  if (config.Has("linear_num_key_heads")) known.insert("linear_attention");
  std::set<std::string> others;
  for (const char* field : {"layer_types", "layers_block_type"}) {
    for (const std::string& type : config.List(field)) {
      if (!known.contains(type)) others.insert(type);
    }
  }
  if (absl::StrContains(config.Text("hybrid_override_pattern"), 'm') ||
      config.Has("mamba_d_state")) {
    others.insert("mamba");
  }
  if (absl::StrContains(config.Text("attn_type_list"), '0') || config.Has("linear_attn_config")) {
    others.insert("linear_attention");
  }
  if (!others.empty()) {
    rank.SkipUnknown(
        absl::StrCat("the layers of type ", QuoteNames({others.begin(), others.end()})),
        "Kiln cannot describe them");
  }
}

}  // namespace

absl::Status AddAttentionLayers(const Config& config, int64_t hidden, Rank& rank) {
  KILN_RETURN_IF_ERROR(rank.SkipIfUnknown("attention", AddSoftmaxAttention(config, hidden, rank)));
  if (config.Has("index_n_heads")) {
    KILN_RETURN_IF_ERROR(rank.SkipIfUnknown("the indexer", AddIndexer(config, hidden, rank)));
  }
  if (config.Has("linear_num_key_heads")) {
    KILN_RETURN_IF_ERROR(
        rank.SkipIfUnknown("linear attention", AddLinearAttention(config, hidden, rank)));
  }
  SkipOtherLayerTypes(config, rank);
  return absl::OkStatus();
}

}  // namespace kiln::tools::model
