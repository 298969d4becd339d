#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/cli/model/layers.h"

namespace kiln::model {
namespace {

// Whether some layers of a model with experts keep a plain MLP.
bool HasDenseLayers(const Config& config) {
  const auto differs = [&](const char* name, const char* all_sparse) {
    return std::ranges::any_of(config.List(name),
                               [&](const std::string& value) { return value != all_sparse; });
  };
  return differs("first_k_dense_replace", "0") || differs("num_dense_layers", "0") ||
         differs("moe_layer_start_index", "0") || differs("moe_layer_freq", "1") ||
         differs("decoder_sparse_step", "1") || differs("interleave_moe_layer_step", "1") ||
         differs("mlp_layer_types", "sparse") || !config.List("mlp_only_layers").empty();
}

// No field says whether an MLP has a gate, but its activation shows it. (Gemma, whose gated MLP
// uses GELU, calls the field `hidden_activation`.)
bool IsGated(const Config& config, const std::string& activation) {
  return activation.empty() || activation == "silu" || activation == "swish" ||
         absl::EndsWith(activation, "glu") || config.Has("hidden_activation");
}

absl::Status AddGatedMlp(absl::string_view prefix, int64_t width, int64_t hidden, Rank& rank) {
  KILN_ASSIGN_OR_RETURN(
      const int64_t share,
      rank.ShareOfMatrix(absl::StrCat("the ", prefix, "MLP's width"), width, rank.dense_split()));
  rank.AddMlp(absl::StrCat(prefix, "gate_up_proj"), 2 * share, hidden);
  rank.AddMlp(absl::StrCat(prefix, "down_proj"), hidden, share);
  return absl::OkStatus();
}

absl::Status AddSharedExperts(const Config& config, int64_t expert_width, int64_t hidden,
                              Rank& rank) {
  const std::string count_field =
      config.FirstOf({"n_shared_experts", "num_shared_experts", "moe_num_shared_experts"});
  const std::string width_field =
      config.FirstOf({"shared_expert_intermediate_size", "shared_intermediate_size"});
  KILN_ASSIGN_OR_RETURN(const int64_t count, config.Size(count_field, 0));
  KILN_ASSIGN_OR_RETURN(const int64_t width, config.Size(width_field, count * expert_width));
  return width == 0 ? absl::OkStatus() : AddGatedMlp("shared ", width, hidden, rank);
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

absl::Status AddRoutedExperts(const Config& config, int64_t experts, int64_t width, int64_t hidden,
                              Rank& rank) {
  const Deployment& deployment = rank.deployment();
  KILN_ASSIGN_OR_RETURN(
      const int64_t own_experts,
      Rank::Share("the experts", experts, {deployment.ep, "choose another --ep"}));
  if (const std::string dtype = config.Text("expert_dtype");
      !dtype.empty() && dtype != deployment.dtype) {
    rank.Skip("the routed experts", absl::StrCat("`expert_dtype` is ", Quote(dtype)));
    return absl::OkStatus();
  }
  const Rank::Split split = {std::max<int64_t>(1, deployment.tp / deployment.ep),
                             ExpertRemedy(experts, width, rank)};
  KILN_ASSIGN_OR_RETURN(const int64_t share, rank.ShareOfMatrix("an expert's width", width, split));
  KILN_ASSIGN_OR_RETURN(const int64_t top_k, config.Size("num_experts_per_tok", experts));
  rank.AddExperts("experts w13", 2 * share, hidden, own_experts, top_k);
  rank.AddExperts("experts w2", hidden, share, own_experts, top_k);
  return absl::OkStatus();
}

}  // namespace

absl::Status AddFeedForwardLayers(const Config& config, int64_t hidden, Rank& rank) {
  const std::string activation = config.Text(
      config.FirstOf({"hidden_act", "mlp_hidden_act", "activation_function", "activation"}));
  if (!IsGated(config, activation)) {
    rank.Skip("the MLPs", absl::StrCat("the activation ", Quote(activation), " may have no gate"));
    return absl::OkStatus();
  }

  const std::string count_field =
      config.FirstOf({"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts"});
  if (const std::string hint = config.FirstContaining("expert");
      count_field.empty() && !hint.empty()) {
    rank.Skip("the MLPs", absl::StrCat(Quote(hint), " suggests experts, but no field counts them"));
    return absl::OkStatus();
  }
  KILN_ASSIGN_OR_RETURN(const int64_t experts, config.Size(count_field, 0));
  if (experts == 0 && rank.deployment().ep > 1) {
    return absl::InvalidArgumentError("the model has no experts: leave out --ep");
  }

  const auto size = [&](const char* name) {
    return config.Size(config.Has(name) ? name : "intermediate_size");
  };
  if (experts == 0 || HasDenseLayers(config)) {
    KILN_ASSIGN_OR_RETURN(const int64_t width, size("intermediate_size_mlp"));
    KILN_RETURN_IF_ERROR(AddGatedMlp("", width, hidden, rank));
  }
  if (experts == 0) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(const int64_t expert_width, size("moe_intermediate_size"));
  KILN_RETURN_IF_ERROR(AddSharedExperts(config, expert_width, hidden, rank));
  return AddRoutedExperts(config, experts, expert_width, hidden, rank);
}

}  // namespace kiln::model
