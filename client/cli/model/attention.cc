#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/cli/model/layers.h"

namespace kiln::model {
namespace {

// A field that shows attention to be neither GQA nor MLA, though the others may pass for one.
std::string UnfamiliarAttentionField(const Config& config) {
  if (config.Text("attn_output_gate") == "true") return "attn_output_gate";
  std::string field =
      config.FirstOf({"o_lora_rank", "compress_ratios", "linear_num_key_heads",
                      "linear_attn_config", "hybrid_override_pattern", "mamba_d_state",
                      "block_configs", "multi_query", "num_kv_heads", "multi_query_group_num"});
  return field.empty() && !config.Has("kv_lora_rank") ? config.FirstOf({"q_lora_rank"}) : field;
}

absl::Status AddGroupedQuery(const Config& config, int64_t hidden, int64_t heads, Rank& rank) {
  const Rank::Split split = rank.attention_split();
  KILN_ASSIGN_OR_RETURN(const int64_t kv_heads, config.Size("num_key_value_heads", heads));
  KILN_ASSIGN_OR_RETURN(int64_t head, config.Size("head_dim", 0));
  if (head == 0) {
    KILN_ASSIGN_OR_RETURN(head, Rank::Share("`hidden_size`", hidden, {heads, "give `head_dim`"}));
  }
  KILN_ASSIGN_OR_RETURN(const int64_t value_head, config.Size("v_head_dim", head));
  // With more ranks than key heads, each head is repeated on several.
  const Rank::Split kv_split = {split.ways % kv_heads == 0 ? kv_heads : split.ways, split.remedy};
  KILN_ASSIGN_OR_RETURN(const int64_t own_kv_heads,
                        Rank::Share("`num_key_value_heads`", kv_heads, kv_split));
  KILN_ASSIGN_OR_RETURN(const int64_t q, rank.ShareOfMatrix("q_proj", heads * head, split));
  KILN_ASSIGN_OR_RETURN(const int64_t k, rank.ShareOfMatrix("k_proj", kv_heads * head, kv_split));
  KILN_ASSIGN_OR_RETURN(const int64_t o, rank.ShareOfMatrix("o_proj", heads * value_head, split));
  rank.AddAttention("qkv_proj", q + k + own_kv_heads * value_head, hidden);
  rank.AddAttention("o_proj", hidden, o);
  return absl::OkStatus();
}

absl::Status AddLatent(const Config& config, int64_t hidden, int64_t heads, Rank& rank) {
  const Rank::Split split = rank.attention_split();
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
    rank.AddAttention("q_a_proj + kv_a_proj", q_rank + kv_rank + rope, hidden);
    rank.AddAttention("q_b_proj", q, q_rank);
  } else {
    rank.AddAttention("kv_a_proj", kv_rank + rope, hidden);
    rank.AddAttention("q_proj", q, hidden);
  }
  rank.AddAttention("kv_b_proj", kv, kv_rank);
  rank.AddAttention("o_proj", hidden, o);
  return absl::OkStatus();
}

}  // namespace

absl::Status AddAttentionLayers(const Config& config, int64_t hidden, Rank& rank) {
  if (config.Has("index_n_heads")) {
    rank.Skip("the sparse-attention indexer", "Kiln cannot describe it (`index_n_heads`)");
  }
  KILN_ASSIGN_OR_RETURN(const int64_t heads, config.Size("num_attention_heads"));
  KILN_RETURN_IF_ERROR(
      Rank::Share("`num_attention_heads`", heads, rank.attention_split()).status());
  if (const std::string field = UnfamiliarAttentionField(config); !field.empty()) {
    rank.Skip("attention", absl::StrCat("`", field, "` shows that it is neither GQA nor MLA"));
    return absl::OkStatus();
  }
  return config.Has("kv_lora_rank") ? AddLatent(config, hidden, heads, rank)
                                    : AddGroupedQuery(config, hidden, heads, rank);
}

}  // namespace kiln::model
