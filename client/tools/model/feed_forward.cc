#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "client/tools/model/doubts.h"
#include "client/tools/model/layers.h"
#include "client/tools/model/text_model.h"

namespace kiln::tools::model {
namespace {

// Returns whether some layers of a model with experts keep a plain MLP.
bool HasDenseLayers(const Config& config) {
  const auto differs = [&](const char* name, const char* all_sparse) {
    return std::ranges::any_of(config.List(name),
                               [&](const std::string& value) { return value != all_sparse; });
  };
  const std::string listed = absl::StrCat(config.List("moe_layers").size());
  const bool lists_only_some =
      config.Has("moe_layers") && listed != config.Text("num_hidden_layers");
  // Every field is read, so that none is reported as not understood.
  return std::max({lists_only_some, differs("first_k_dense_replace", "0"),
                   differs("num_dense_layers", "0"), differs("moe_layer_start_index", "0"),
                   differs("moe_layer_freq", "1"), differs("decoder_sparse_step", "1"),
                   differs("interleave_moe_layer_step", "1"), differs("mlp_layer_types", "sparse"),
                   !config.List("mlp_only_layers").empty()});
}

// No field says whether an MLP has a gate, but its activation shows it. (Gemma, whose gated MLP
// uses GELU, calls the field `hidden_activation`.)
bool IsGated(const Config& config, const std::string& activation) {
  return activation.empty() || activation == "silu" || activation == "swish" ||
         absl::EndsWith(activation, "glu") || config.Has("hidden_activation");
}

// `intermediate_size` serves whichever kind of MLP has no field of its own.
absl::StatusOr<int64_t> MlpWidth(const Config& config, const char* own_field) {
  return config.Size(config.Has(own_field) ? own_field : "intermediate_size");
}

absl::Status AddDenseMlp(const Config& config, int64_t hidden, Rank& rank) {
  KILN_ASSIGN_OR_RETURN(const int64_t width, MlpWidth(config, "intermediate_size_mlp"));
  const absl::StatusOr<int64_t> share =
      rank.ShareOfMatrix("the MLP's width", width, rank.dense_split());
  if (share.ok()) {
    rank.AddGathered("gate_up_proj", 2 * *share, hidden);
    rank.AddGathered("down_proj", hidden, *share);
    return absl::OkStatus();
  }
  const Deployment& deployment = rank.deployment();
  if (!deployment.dp_attention || deployment.ep == 1) return share.status();
  rank.Note(absl::StrCat("the dense MLP cannot be split ", deployment.tp,
                         " ways, so it is whole on each rank, as under vLLM's data parallelism or "
                         "SGLang's --moe-dense-tp-size 1"));
  rank.AddLocal("unsplit gate_up_proj", 2 * width, hidden);
  rank.AddLocal("unsplit down_proj", hidden, width);
  return absl::OkStatus();
}

// Returns the width of all the shared experts, which engines run as one MLP, or 0 if there are
// none.
absl::StatusOr<int64_t> SharedWidth(const Config& config) {
  // Llama 4 has one that no field names.
  const bool is_llama4 = ModelType(config) == "llama4" || config.Has("intermediate_size_mlp");
  KILN_ASSIGN_OR_RETURN(const int64_t count,
                        config.Size(config.FirstOf({"n_shared_experts", "num_shared_experts",
                                                    "moe_num_shared_experts"}),
                                    is_llama4 ? 1 : 0));
  KILN_ASSIGN_OR_RETURN(
      const int64_t total,
      config.Size(config.FirstOf({"shared_expert_intermediate_size", "shared_intermediate_size"}),
                  0));
  if (total > 0 || count == 0) return total;
  KILN_ASSIGN_OR_RETURN(const int64_t each, MlpWidth(config, "moe_intermediate_size"));
  return count * each;
}

absl::Status AddSharedExperts(const Config& config, int64_t hidden, Rank& rank) {
  KILN_ASSIGN_OR_RETURN(const int64_t width, SharedWidth(config));
  if (width == 0) return absl::OkStatus();
  const Deployment& deployment = rank.deployment();
  const absl::StatusOr<int64_t> share = rank.ShareOfMatrix("its width", width, rank.dense_split());
  if (share.ok()) {
    rank.AddGathered("shared gate_up_proj", 2 * *share, hidden);
    rank.AddGathered("shared down_proj", hidden, *share);
  } else if (deployment.ep == 1) {
    rank.Skip("the shared expert", share.status().message());
  }
  // Under DeepEP or sequence-parallel MoE, each rank runs all of it on tokens of its own.
  if (deployment.ep > 1 && deployment.tp > 1) {
    rank.AddLocal("unsplit shared gate_up_proj", 2 * width, hidden);
    rank.AddLocal("unsplit shared down_proj", hidden, width);
  }
  return absl::OkStatus();
}

// Names the least expert parallelism that leaves each expert's share whole.
std::string ExpertRemedy(int64_t experts, int64_t width, const Rank& rank) {
  const int64_t tp = rank.deployment().tp;
  for (int64_t ep = 1; ep <= tp; ++ep) {
    if (tp % ep == 0 && experts % ep == 0 && rank.ShareOfMatrix("", width, {tp / ep}).ok()) {
      return absl::StrCat("run the engine with expert parallelism, and pass --ep ", ep,
                          ep < tp && experts % tp == 0 ? absl::StrCat(" or --ep ", tp) : "");
    }
  }
  return "choose another --tp";
}

absl::StatusOr<int64_t> ExpertsOfOneRank(int64_t experts, Rank& rank) {
  const int64_t ep = rank.deployment().ep;
  int64_t redundant = rank.deployment().redundant_experts;
  if (redundant == 0 && experts % ep != 0) {
    redundant = ep - experts % ep;
    rank.Note(absl::StrCat("--ep ", ep, " does not divide the ", experts, " experts, so assuming ",
                           redundant, " redundant ones; --redundant-experts says otherwise"));
  }
  return Rank::Share("the experts with the redundant ones", experts + redundant,
                     {ep, "choose another --ep or --redundant-experts"});
}

absl::StatusOr<int64_t> ShareOfExpert(int64_t experts, int64_t width, Rank& rank) {
  const Deployment& deployment = rank.deployment();
  const Rank::Split split = {std::max<int64_t>(1, deployment.tp / deployment.ep),
                             ExpertRemedy(experts, width, rank)};
  absl::StatusOr<int64_t> share = rank.ShareOfMatrix("an expert's width", width, split);
  // vLLM pads a share that cuts a block, though only under pure tensor parallelism.
  const bool can_pad = deployment.ep == 1 && width % split.ways == 0 && width % kScaleBlock == 0;
  if (share.ok() || !can_pad) return share;
  const int64_t padded = (width / split.ways + kScaleBlock - 1) / kScaleBlock * kScaleBlock;
  rank.Note(absl::StrCat("an expert's share of ", width / split.ways,
                         " cuts an FP8 block, so it is padded to ", padded,
                         " as under vLLM's --moe-backend deep_gemm; to keep the blocks whole, ",
                         split.remedy));
  return padded;
}

absl::Status AddRoutedExperts(const Config& config, int64_t experts, int64_t hidden, Rank& rank) {
  const Deployment& deployment = rank.deployment();
  KILN_ASSIGN_OR_RETURN(const int64_t width, MlpWidth(config, "moe_intermediate_size"));
  const std::string dtype = config.Text("expert_dtype");
  if (!dtype.empty() && dtype != deployment.dtype) {
    rank.Skip("the routed experts", absl::StrCat("`expert_dtype` is ", Quote(dtype)));
    return absl::OkStatus();
  }
  KILN_ASSIGN_OR_RETURN(const int64_t top_k, config.Size("num_experts_per_tok", experts));
  KILN_ASSIGN_OR_RETURN(const int64_t own_experts, ExpertsOfOneRank(experts, rank));
  KILN_ASSIGN_OR_RETURN(const int64_t share, ShareOfExpert(experts, width, rank));
  rank.AddExperts("experts w13", 2 * share, hidden, own_experts, top_k);
  rank.AddExperts("experts w2", hidden, share, own_experts, top_k);
  const bool is_padded = deployment.ep == 1 && share * deployment.tp != width;
  // By default, engines give a share that cuts a block smaller blocks, which the plug-ins refuse.
  if (config.Has("num_experts_per_tok") && !is_padded) {
    rank.AddExpertLayer(hidden, share, own_experts, top_k);
    // SGLang may run a lone shared expert as one more that every token chooses.
    if (deployment.layers_of == "sglang" && deployment.ep == 1 &&
        config.Text("n_shared_experts") == "1") {
      rank.AddExpertLayer(hidden, share, own_experts + 1, top_k + 1);
    }
  }
  if (dtype.empty() && ModelType(config) == "deepseekv4") {
    rank.Note(
        "there is no `expert_dtype`, so vLLM takes the experts for FP4 and does not call Kiln for "
        "them");
  }
  if (deployment.dtype == "fp8" && deployment.ep == 1) {
    rank.Note(
        "without expert parallelism, engines run the routed experts as these products only under "
        "--moe-backend deep_gemm (vLLM) or --moe-runner-backend deep_gemm (SGLang)");
  }
  return absl::OkStatus();
}

// Returns 0 for a dense model.
absl::StatusOr<int64_t> CountExperts(const Config& config) {
  const std::string field =
      config.FirstOf({"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts"});
  if (!field.empty()) return config.Size(field, 0);
  for (const std::string& name : config.Names()) {
    if (absl::StrContains(name, "expert") && !NamesOtherMedium(name)) {
      return absl::UnimplementedError(
          absl::StrCat(Quote(name), " suggests experts, but no field counts them"));
    }
  }
  return 0;
}

absl::Status AddGatedMlps(const Config& config, int64_t hidden, Rank& rank) {
  const std::string activation = config.Text(
      config.FirstOf({"hidden_act", "mlp_hidden_act", "activation_function", "activation"}));
  if (!IsGated(config, activation)) {
    return absl::UnimplementedError(
        absl::StrCat("the activation ", Quote(activation), " may have no gate"));
  }
  KILN_ASSIGN_OR_RETURN(const int64_t experts, CountExperts(config));
  if (experts == 0 && (rank.deployment().ep > 1 || rank.deployment().redundant_experts > 0)) {
    return absl::InvalidArgumentError(
        "the model has no experts: leave out --ep and --redundant-experts");
  }
  if (HasDenseLayers(config) || experts == 0) {
    KILN_RETURN_IF_ERROR(rank.SkipIfUnknown("the dense MLP", AddDenseMlp(config, hidden, rank)));
  }
  if (experts == 0) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(
      rank.SkipIfUnknown("the shared expert", AddSharedExperts(config, hidden, rank)));
  return rank.SkipIfUnknown("the routed experts", AddRoutedExperts(config, experts, hidden, rank));
}

}  // namespace

absl::Status AddFeedForwardLayers(const Config& config, int64_t hidden, Rank& rank) {
  return rank.SkipIfUnknown("the MLPs", AddGatedMlps(config, hidden, rank));
}

}  // namespace kiln::tools::model
