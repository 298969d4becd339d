#include "client/tools/model/rank.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace kiln::tools::model {
namespace {

constexpr int64_t kGroupAlignment = 128;
// No plan tells larger Ms apart.
constexpr int64_t kLargestM = int64_t{1} << 30;

auto Identity(const Problem& problem) {
  return std::tie(problem.op, problem.dtype, problem.n, problem.k, problem.groups,
                  problem.group_layout);
}

}  // namespace

Rank::Rank(Deployment deployment) : deployment_(std::move(deployment)) {}

Rank::Split Rank::attention_split() const {
  return {deployment_.dp_attention ? 1 : deployment_.tp, "choose another --tp, or --dp-attention"};
}

Rank::Split Rank::dense_split() const { return {deployment_.tp, "choose another --tp"}; }

absl::StatusOr<int64_t> Rank::Share(absl::string_view what, int64_t count, const Split& split) {
  if (count % split.ways == 0) return count / split.ways;
  return absl::InvalidArgumentError(
      absl::StrCat(what, " (", count, ") cannot be split ", split.ways, " ways: ", split.remedy));
}

absl::StatusOr<int64_t> Rank::ShareOfMatrix(absl::string_view what, int64_t extent,
                                            const Split& split) const {
  KILN_ASSIGN_OR_RETURN(const int64_t share, Share(what, extent, split));
  if (deployment_.dtype != "fp8" || split.ways == 1 || share % kScaleBlock == 0) return share;
  return absl::InvalidArgumentError(
      absl::StrCat(what, " (", extent, ") split ", split.ways, " ways is ", share,
                   ", which cuts a block of ", kScaleBlock, " FP8 weights in two: ", split.remedy));
}

void Rank::AddLocal(absl::string_view layer, int64_t n, int64_t k) {
  Add(layer, {"gemm", deployment_.dtype, n, k, 1, deployment_.max_tokens});
}

void Rank::AddHyperConnection(int64_t n, int64_t k) {
  Add("hyper-connection", {"hc-prenorm", "tf32", n, k, 1, deployment_.max_tokens});
}

void Rank::AddGathered(absl::string_view layer, int64_t n, int64_t k) {
  const int64_t batches = deployment_.tp / attention_split().ways;
  Add(layer, {"gemm", deployment_.dtype, n, k, 1, deployment_.max_tokens * batches});
}

void Rank::AddExperts(absl::string_view layer, int64_t n, int64_t k, int64_t experts,
                      int64_t top_k) {
  const int64_t batches = std::max(deployment_.tp, deployment_.ep) / attention_split().ways;
  const int64_t tokens = std::min(deployment_.max_tokens * batches, kLargestM);
  // At worst every token picks only this rank's experts, and every group is padded.
  const int64_t rows =
      tokens == 0 ? 0 : tokens * std::min(top_k, experts) + experts * kGroupAlignment;
  Add(layer, {"grouped-contiguous", deployment_.dtype, n, k, experts, rows, "index"});
  // vLLM describes the groups by prefix sums, and calls only the FP8 kernel.
  if (deployment_.dtype == "fp8") {
    Add(layer, {"grouped-contiguous", deployment_.dtype, n, k, experts, rows, "prefix-sum"});
  }
  Add(layer, {"grouped-masked", deployment_.dtype, n, k, experts, tokens, "counts"});
}

void Rank::Skip(absl::string_view layers, absl::string_view reason) {
  Note(absl::StrCat("skipped ", layers, ": ", reason));
}

void Rank::SkipUnknown(absl::string_view layers, absl::string_view reason) {
  Skip(layers, absl::StrCat(reason, "; a shapes file can prewarm what is missing"));
}

absl::Status Rank::SkipIfUnknown(absl::string_view layers, absl::Status status) {
  if (!absl::IsUnimplemented(status)) return status;
  SkipUnknown(layers, status.message());
  return absl::OkStatus();
}

void Rank::Add(absl::string_view layer, Problem problem) {
  problem.max_m = std::min(problem.max_m, kLargestM);
  for (Problem& known : workload_.problems) {
    if (Identity(known) == Identity(problem)) {
      known.max_m = std::max(known.max_m, problem.max_m);
      absl::StrAppend(&known.layers, ", ", layer);
      return;
    }
  }
  problem.layers.assign(layer.begin(), layer.end());
  workload_.problems.push_back(std::move(problem));
}

}  // namespace kiln::tools::model
