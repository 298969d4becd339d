#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/tools/model/model.h"

namespace kiln::tools::model {

// FP8 weights share a scale in square blocks of this side.
inline constexpr int64_t kScaleBlock = 128;

// One rank of a deployment works out its share of each layer, and collects what it launches.
class Rank {
 public:
  // This says how many ranks divide something, and what the user can do if they cannot.
  struct Split {
    int64_t ways = 1;
    std::string remedy;
  };

  // `deployment` is valid and has a dtype.
  explicit Rank(Deployment deployment);

  const Deployment& deployment() const { return deployment_; }
  Split attention_split() const;
  Split dense_split() const;

  // Returns this rank's part of `count` things, which are `what` in an error.
  static absl::StatusOr<int64_t> Share(absl::string_view what, int64_t count, const Split& split);
  // Does the same for one side of a weight matrix, whose FP8 blocks must stay whole.
  absl::StatusOr<int64_t> ShareOfMatrix(absl::string_view what, int64_t extent,
                                        const Split& split) const;

  // Adds a dense layer that sees the rank's own batch, as attention does.
  void AddLocal(absl::string_view layer, int64_t n, int64_t k);
  // Adds a dense layer that is split over the ranks, and so sees the batches of them all.
  void AddGathered(absl::string_view layer, int64_t n, int64_t k);
  // Adds a product of any family that sees the rank's own batch.
  void AddProduct(absl::string_view layer, const char* op, const std::string& dtype, int64_t n,
                  int64_t k, int64_t groups = 1);
  // Adds a family that is no matrix product, and whose `parameters` say all.
  void AddOp(absl::string_view layer, const std::string& op, const std::string& parameters);
  // Adds contiguous groups for prefill and masked ones for decode.
  void AddExperts(absl::string_view layer, int64_t n, int64_t k, int64_t experts, int64_t top_k);
  // Adds the same experts as one whole layer, if a plug-in would take it.
  void AddExpertLayer(int64_t hidden, int64_t width, int64_t experts, int64_t top_k);

  void Note(std::string sentence) { list_.notes.push_back(std::move(sentence)); }
  // Names layers that Kiln would not be asked to run.
  void Skip(absl::string_view layers, absl::string_view reason);
  // Names layers that it may be asked to run, but whose shapes it cannot tell.
  void SkipUnknown(absl::string_view layers, absl::string_view reason);
  // Does so if `status` is UNIMPLEMENTED, and returns any other status.
  absl::Status SkipIfUnknown(absl::string_view layers, absl::Status status);

  RequestList& list() { return list_; }

 private:
  bool HasWholeLayers() const;
  // Returns the parameter that says how the engine rounds its scales by default.
  const char* Scales() const;
  void AddDense(absl::string_view layer, int64_t n, int64_t k, int64_t max_m);
  // Adds `key` with each rounding of scales that the engine's plug-in may launch it with.
  void AddLinear(absl::string_view layer, v1::RequestKey key, int64_t max_m);
  // A `max_m` of 0 stands for any M.
  void Add(absl::string_view layer, const v1::RequestKey& key, int64_t max_m);

  Deployment deployment_;
  RequestList list_;
};

}  // namespace kiln::tools::model
