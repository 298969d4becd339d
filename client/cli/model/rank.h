#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/cli/model/model.h"

namespace kiln::model {

// One rank of a deployment: works out its share of each layer, and collects what it launches.
class Rank {
 public:
  // How many ranks divide something, and what the user can do if they cannot.
  struct Split {
    int64_t ways = 1;
    std::string remedy;
  };

  // `deployment` is valid and has a dtype.
  explicit Rank(Deployment deployment);

  const Deployment& deployment() const { return deployment_; }
  Split attention_split() const;
  Split dense_split() const;

  // This rank's part of `count` things, which are `what` in an error.
  static absl::StatusOr<int64_t> Share(absl::string_view what, int64_t count, const Split& split);
  // The same for one side of a weight matrix, whose FP8 blocks must stay whole.
  absl::StatusOr<int64_t> ShareOfMatrix(absl::string_view what, int64_t extent,
                                        const Split& split) const;

  // Attention and its HyperConnections see the rank's own batch; the rest, those of all ranks.
  void AddAttention(absl::string_view layer, int64_t n, int64_t k);
  void AddHyperConnection(int64_t n, int64_t k);
  void AddMlp(absl::string_view layer, int64_t n, int64_t k);
  // Contiguous groups for prefill and masked ones for decode.
  void AddExperts(absl::string_view layer, int64_t n, int64_t k, int64_t experts, int64_t top_k);

  void Skip(absl::string_view layers, absl::string_view reason);

  Workload& workload() { return workload_; }

 private:
  void Add(absl::string_view layer, Problem problem);

  Deployment deployment_;
  Workload workload_;
};

}  // namespace kiln::model
