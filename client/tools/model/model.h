#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln::tools::model {

// How a model is spread over GPUs.
struct Deployment {
  // Ranks that share each dense matrix.
  int64_t tp = 1;
  // Ranks that divide the experts among them. Each expert is then split `tp / ep` ways, if at all.
  int64_t ep = 1;
  // Copies of busy experts that a load balancer adds. 0: the fewest that let `ep` divide them.
  int64_t redundant_experts = 0;
  // Every rank holds whole attention matrices, and brings a batch of its own.
  bool dp_attention = false;
  // The largest batch that attention sees on one rank. 0: any.
  int64_t max_tokens = 0;
  // "fp8" or "bf16", for an engine that converts the weights. Empty: what the config says.
  std::string dtype;
};

// What one rank launches for some layers. The strings are those of kiln.v1.RequestKey.
struct Problem {
  std::string op;
  std::string dtype;
  int64_t n = 0;
  int64_t k = 0;
  int64_t groups = 1;
  int64_t max_m = 0;  // 0: any.
  std::string group_layout;
  std::string layers;  // Such as "o_proj, shared down_proj".
};

struct Workload {
  // No two alike.
  std::vector<Problem> problems;
  // Sentences for the user, mostly naming layers that were skipped, and why.
  std::vector<std::string> notes;
};

// `path` is a Hugging Face config.json, Mistral's params.json, or the folder that holds one. An
// error names its cause and the way out.
absl::StatusOr<Workload> ReadWorkload(const std::string& path, const Deployment& deployment);

}  // namespace kiln::tools::model
