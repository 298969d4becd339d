#include "client/tools/model/rank.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace kiln::tools::model {
namespace {

constexpr int64_t kGroupAlignment = 128;
// Unless it is batch-invariant, vLLM gives up to this many rows to FlashInfer, with plain scales.
constexpr int64_t kFlashInferRows = 31;

// The spellings are the daemon's own, so that a model's requests can be listed without one.
v1::RequestKey ProductKey(const char* op, const std::string& dtype, int64_t n, int64_t k,
                          int64_t groups = 1, const char* group_layout = "") {
  v1::RequestKey key;
  key.set_op(op);
  key.set_dtype(dtype);
  key.set_layout("nt");
  key.mutable_shape()->set_n(n);
  key.mutable_shape()->set_k(k);
  key.set_groups(groups);
  key.set_group_layout(group_layout);
  return key;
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
  AddDense(layer, n, k, deployment_.max_tokens);
}

void Rank::AddProduct(absl::string_view layer, const char* op, const std::string& dtype, int64_t n,
                      int64_t k, int64_t groups) {
  Add(layer, ProductKey(op, dtype, n, k, groups), deployment_.max_tokens);
}

void Rank::AddOp(absl::string_view layer, const std::string& op, const std::string& parameters) {
  v1::RequestKey key;
  key.set_op(op);
  key.set_parameters(parameters);
  Add(layer, key, deployment_.max_tokens);
}

void Rank::AddGathered(absl::string_view layer, int64_t n, int64_t k) {
  const int64_t batches = deployment_.tp / attention_split().ways;
  AddDense(layer, n, k, deployment_.max_tokens * batches);
}

void Rank::AddExperts(absl::string_view layer, int64_t n, int64_t k, int64_t experts,
                      int64_t top_k) {
  const int64_t batches = std::max(deployment_.tp, deployment_.ep) / attention_split().ways;
  const int64_t tokens = std::min(deployment_.max_tokens * batches, kLargestM);
  // At worst every token picks only this rank's experts, and every group is padded.
  const int64_t rows =
      tokens == 0 ? 0 : tokens * std::min(top_k, experts) + experts * kGroupAlignment;
  const auto add = [&](const char* op, const char* group_layout, int64_t max_m) {
    Add(layer, ProductKey(op, deployment_.dtype, n, k, experts, group_layout), max_m);
  };
  add("grouped-contiguous", "index", rows);
  // vLLM describes the groups by prefix sums, and calls only the FP8 kernel.
  if (deployment_.dtype == "fp8") add("grouped-contiguous", "prefix-sum", rows);
  add("grouped-masked", "counts", tokens);
}

void Rank::AddExpertLayer(int64_t hidden, int64_t width, int64_t experts, int64_t top_k) {
  const bool sends_tokens = deployment_.dp_attention && deployment_.ep > 1;
  if (!HasWholeLayers() || sends_tokens) return;
  // vLLM maps all ranks' experts to a rank's own within the layer, and SGLang before it.
  const bool has_map = deployment_.layers_of == "vllm" && deployment_.ep > 1;
  v1::RequestKey key;
  key.set_op("moe");
  key.set_parameters(absl::StrCat("hidden=", hidden, ",width=", width, ",experts=", experts,
                                  ",all_experts=", has_map ? experts * deployment_.ep : 0,
                                  ",top_k=", top_k, ",", Scales()));
  Add("experts", key, deployment_.max_tokens * deployment_.tp / attention_split().ways);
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

bool Rank::HasWholeLayers() const {
  return !deployment_.layers_of.empty() && deployment_.dtype == "fp8" && deployment_.on_hopper;
}

const char* Rank::Scales() const {
  return deployment_.layers_of == "vllm" ? "scales=power-of-two" : "scales=plain";
}

void Rank::AddDense(absl::string_view layer, int64_t n, int64_t k, int64_t max_m) {
  if (!HasWholeLayers() || k % kScaleBlock != 0) {
    Add(layer, ProductKey("gemm", deployment_.dtype, n, k), max_m);
    return;
  }
  v1::RequestKey key;
  key.set_op("linear");
  key.mutable_shape()->set_n(n);
  key.mutable_shape()->set_k(k);
  AddLinear(layer, key, max_m);
  // In vLLM, an MLP's first layer also gives FP8 straight to the product of its second.
  const bool feeds_swiglu = absl::EndsWith(layer, "gate_up_proj") && n % (2 * kScaleBlock) == 0;
  if (feeds_swiglu && deployment_.layers_of == "vllm") {
    key.set_out_dtype("fp8");
    key.set_parameters("gated=1,");
    AddLinear(layer, key, max_m);
    Add(absl::StrCat("after ", layer), ProductKey("gemm", "fp8", k, n / 2), max_m);
  }
}

void Rank::AddLinear(absl::string_view layer, v1::RequestKey key, int64_t max_m) {
  const std::string form = key.parameters();
  key.set_parameters(form + Scales());
  Add(layer, key, max_m);
  if (deployment_.layers_of != "vllm" || deployment_.batch_invariant) return;
  key.set_parameters(form + "scales=plain");
  Add(layer, key, max_m == 0 ? kFlashInferRows : std::min(max_m, kFlashInferRows));
}

void Rank::Add(absl::string_view layer, const v1::RequestKey& key, int64_t max_m) {
  const int64_t last = max_m == 0 ? kLargestM : std::min(max_m, kLargestM);
  for (Request& known : list_.requests) {
    if (known.key.SerializeAsString() == key.SerializeAsString()) {
      known.m.last = std::max(known.m.last, last);
      absl::StrAppend(&known.origin, ", ", layer);
      return;
    }
  }
  list_.requests.push_back({std::string(layer), key, {1, last}});
}

}  // namespace kiln::tools::model
