#include "client/tools/cli/model_flags.h"

#include "absl/strings/str_cat.h"
#include "client/tools/cli/key_flags.h"
#include "client/tools/support/shapes_file.h"

namespace kiln::tools::cli {
namespace {

// The largest M that a plan covers.
constexpr int64_t kAnyM = int64_t{1} << 30;
constexpr int kHopper = 90;

}  // namespace

void ModelFlags::AddOptions(CLI::App& app) {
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
}

absl::StatusOr<std::vector<Request>> ModelFlags::Requests(const v1::RequestKey& defaults,
                                                          std::vector<std::string>& notes) const {
  std::vector<Request> requests;
  if (!has_model()) {
    const auto& [tp, ep, redundant_experts, dp_attention, max_tokens, dtype] = deployment_;
    if (tp == 1 && ep == 1 && redundant_experts == 0 && !dp_attention && max_tokens == 0)
      return requests;
    return absl::InvalidArgumentError(
        "--tp, --ep, --redundant-experts, --dp-attention and --max-tokens need --model");
  }
  model::Deployment deployment = deployment_;
  deployment.dtype = defaults.dtype();
  KILN_ASSIGN_OR_RETURN(const model::Workload workload, model::ReadWorkload(path_, deployment));
  notes.insert(notes.end(), workload.notes.begin(), workload.notes.end());
  if (!defaults.arch().empty() && !NamesCapability(defaults.arch(), kHopper)) {
    notes.push_back(absl::StrCat(
        "by default, vLLM and SGLang call Kiln only on Hopper, and so not on ", defaults.arch()));
  }
  // The flags that describe one operation belong to the shapes that are given beside the model.
  v1::RequestKey target = defaults;
  target.clear_group_layout();
  target.clear_out_dtype();
  target.clear_accumulate();
  for (const model::Problem& problem : workload.problems) {
    const Range m = {1, problem.max_m == 0 ? kAnyM : std::min(problem.max_m, kAnyM)};
    const ShapeRow row = {.dimensions = {m, problem.n, problem.k},
                          .op = problem.op,
                          .dtype = problem.dtype,
                          .layout = "nt",
                          .groups = problem.groups,
                          .group_layout = problem.group_layout};
    requests.push_back({problem.layers, row.Key(target), m});
  }
  return requests;
}

}  // namespace kiln::tools::cli
