#include "client/tools/cli/model_flags.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/tools/cli/key_flags.h"
#include "client/tools/support/key.h"

namespace kiln::tools::cli {
namespace {

constexpr int kHopper = 90;

bool IsFp8(const Request& request) { return request.key.dtype() == "fp8"; }

}  // namespace

void ModelFlags::AddOptions(CLI::App& app) {
  app.option_defaults()->group("A model's kernels");
  app.add_option("--model", path_, "A Hugging Face config.json, or its folder");
  app.add_option("--tp", deployment_.tp, "The model's tensor parallelism")->capture_default_str();
  app.add_option("--ep", deployment_.ep, "The model's expert parallelism")->capture_default_str();
  app.add_option(
      "--redundant-experts", deployment_.redundant_experts,
      "Copies of experts that the load balancer adds (default: the fewest that fit --ep)");
  app.add_flag("--dp-attention", deployment_.dp_attention,
               "Each rank holds whole attention matrices");
  app.add_option("--max-tokens", deployment_.max_tokens,
                 "The largest batch of one rank (default: any)");
  app.add_option("--layers", deployment_.layers_of,
                 "Build the whole layers that `kiln exec` gives this engine")
      ->transform(CLI::IsMember({"vllm", "sglang"}, CLI::ignore_case));
}

absl::StatusOr<RequestList> ModelFlags::Requests(const v1::RequestKey& flags) const {
  if (!has_model()) {
    const auto& [tp, ep, redundant_experts, dp_attention, max_tokens, layers_of, dtype, on_hopper,
                 batch_invariant] = deployment_;
    if (tp == 1 && ep == 1 && redundant_experts == 0 && !dp_attention && max_tokens == 0 &&
        layers_of.empty()) {
      return RequestList();
    }
    return absl::InvalidArgumentError(
        "--tp, --ep, --redundant-experts, --dp-attention, --max-tokens and --layers need --model");
  }
  model::Deployment deployment = deployment_;
  deployment.dtype = flags.dtype();
  deployment.on_hopper = flags.arch().empty() || NamesCapability(flags.arch(), kHopper);
  deployment.batch_invariant = flags.batch_invariant();
  KILN_ASSIGN_OR_RETURN(RequestList list, model::ReadModel(path_, deployment));
  if (!deployment.on_hopper) {
    list.notes.push_back(absl::StrCat(
        "by default, vLLM and SGLang call Kiln only on Hopper, and so not on ", flags.arch()));
  } else if (deployment.layers_of.empty() && std::ranges::any_of(list.requests, IsFp8)) {
    list.notes.emplace_back(
        "`kiln exec` runs whole layers in place of most of these: add --layers vllm or sglang");
  }
  // The flags that describe one operation belong to the shapes that are given beside the model.
  for (Request& request : list.requests) request.key.MergeFrom(TargetOf(flags));
  return list;
}

}  // namespace kiln::tools::cli
