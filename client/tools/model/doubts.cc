#include "client/tools/model/doubts.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/quote.h"
#include "client/tools/model/text_model.h"

namespace kiln::tools::model {
namespace {

// These models' layers were compared with the sources of vLLM 0.36 or SGLang 1.0.
constexpr auto kCheckedTypes = std::to_array<absl::string_view>(
    {"deepseekv2", "deepseekv3", "deepseekv32", "deepseekv4", "glm4moe", "glmmoedsa", "kimik2",
     "llama",      "llama4",     "mimov2flash", "minimaxm2",  "mistral", "mixtral",   "qwen2",
     "qwen2moe",   "qwen3",      "qwen3moe",    "qwen3next",  "qwen35",  "qwen35moe"});

// These sound as if they shaped a GEMM, but do not, or only repeat what other fields say.
constexpr auto kHarmlessFields = std::to_array<absl::string_view>({"attention_chunk_size",
                                                                   "compress_ratios",
                                                                   "ep_size",
                                                                   "floor_scale",
                                                                   "full_attention_interval",
                                                                   "hc_sinkhorn_iters",
                                                                   "head_dim",
                                                                   "hybrid_layer_pattern",
                                                                   "indexer_types",
                                                                   "intermediate_size",
                                                                   "intermediate_size_mlp",
                                                                   "linear_conv_kernel_dim",
                                                                   "mamba_ssm_dtype",
                                                                   "mtp_num_hidden_layers",
                                                                   "n_group",
                                                                   "n_layers",
                                                                   "num_hash_layers",
                                                                   "num_hidden_layers",
                                                                   "num_key_value_heads",
                                                                   "num_nextn_predict_layers",
                                                                   "pretraining_tp",
                                                                   "qk_head_dim",
                                                                   "qk_rope_head_dim",
                                                                   "rotary_dim",
                                                                   "torch_dtype"});

std::string BareType(std::string name) {
  std::erase_if(name, [](char c) { return !absl::ascii_isalnum(c); });
  absl::string_view bare = name;
  for (const char* suffix : {"forcausallm", "forconditionalgeneration", "text"}) {
    absl::ConsumeSuffix(&bare, suffix);
  }
  return std::string(bare);
}

void NoteUncheckedType(const Config& config, std::vector<std::string>& notes) {
  constexpr char kConsequence[] = ": it went by the fields alone, so layers may be missing";
  if (ModelType(config).empty()) {
    notes.push_back(absl::StrCat("there is no `model_type`, so Kiln cannot vouch for the layers",
                                 kConsequence));
    return;
  }
  for (const char* field : {"model_type", "architectures"}) {
    const std::string type = config.Text(field);
    if (!type.empty() && std::ranges::count(kCheckedTypes, BareType(type)) == 0) {
      notes.push_back(absl::StrCat("Kiln cannot vouch for the layers of the model type ",
                                   Quote(type), kConsequence));
      return;
    }
  }
}

bool MayShapeALayer(const Config& config, const std::string& name) {
  const std::vector<std::string> values = config.List(name);
  const auto is_off = [](const std::string& value) {
    return value.empty() || value == "0" || value == "false";
  };
  if (std::ranges::all_of(values, is_off) || std::ranges::count(kHarmlessFields, name) > 0) {
    return false;
  }
  // Other models have a note of their own, and the quantisation's details change no shape.
  const std::string section = Parent(name);
  if (NamesOtherMedium(name) || HasWord(section, {"rope", "map", "id2label", "label2id"}))
    return false;
  if (HasWord(section, {"quantization", "compression"})) {
    return HasWord(name, {"expert", "experts", "dtype"});
  }
  if (HasWord(name, {"dim", "heads", "rank", "width", "intermediate", "experts", "latent", "gate",
                     "gated", "gating", "projection", "quant", "ffn", "mamba", "ssm"})) {
    return true;
  }
  if (HasWord(name,
              {"bias",   "cache",   "dropout", "eps",         "epsilon",     "id",    "ids",
               "length", "loss",    "mtp",     "norm",        "position",    "rope",  "router",
               "scale",  "scaling", "seq",     "softcapping", "temperature", "theta", "token",
               "topk",   "version", "vocab",   "window",      "yarn"})) {
    return false;
  }
  int64_t number = 0;
  return values.size() > 1 || (absl::SimpleAtoi(values[0], &number) && number > 1) ||
         HasWord(name, {"attention", "attn", "expert", "layer", "layers", "mlp", "moe", "pattern",
                        "ratio"});
}

}  // namespace

std::string ModelType(const Config& config) {
  return BareType(config.Text(config.FirstOf({"architectures", "model_type"})));
}

void NoteDoubts(const Config& config, std::vector<std::string>& notes) {
  NoteUncheckedType(config, notes);
  std::vector<std::string> unread = config.Names();
  std::erase_if(unread, [&](const std::string& name) {
    return config.WasRead(name) || !MayShapeALayer(config, name);
  });
  if (!unread.empty()) {
    notes.push_back(
        absl::StrCat("Kiln does not understand ", QuoteNames(unread), ", which may shape a layer"));
  }
}

}  // namespace kiln::tools::model
