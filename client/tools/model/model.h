#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/tools/support/request.h"

namespace kiln::tools::model {

// A deployment says how a model is spread over GPUs.
struct Deployment {
  // This many ranks share each dense matrix.
  int64_t tp = 1;
  // This many ranks divide the experts among them. Each expert is then split `tp / ep` ways, if at
  // all.
  int64_t ep = 1;
  // A load balancer adds this many copies of busy experts. 0 means the fewest that let `ep` divide
  // them.
  int64_t redundant_experts = 0;
  // Every rank holds whole attention matrices, and brings a batch of its own.
  bool dp_attention = false;
  // Attention sees no larger batch on one rank. 0 means any.
  int64_t max_tokens = 0;
  // The plug-in of "vllm" or "sglang" runs whole layers. If this is empty, there are only products.
  std::string layers_of;
  // An engine may convert the weights to "fp8" or "bf16". If this is empty, the config decides.
  std::string dtype;
  // Some families have kernels for no other GPU.
  bool on_hopper = true;
  // The engine runs in its deterministic mode.
  bool batch_invariant = false;
};

// Returns what one rank launches. No two requests are alike, and each has as its origin the layers
// that need it. `path` is a Hugging Face config.json, Mistral's params.json, or the folder that
// holds one. An error names its cause and the way out.
absl::StatusOr<RequestList> ReadModel(const std::string& path, const Deployment& deployment);

}  // namespace kiln::tools::model
