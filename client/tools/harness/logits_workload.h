#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "client/tools/harness/reference.h"

namespace kiln::tools::harness {

// This holds the random operands of an indexer's logits, ragged or paged, in which every row covers
// the same number of keys.
class LogitsWorkload : public Rotation {
 public:
  static bool Serves(const v1::RequestKey& key);

  // `key` is normalised.
  static absl::StatusOr<LogitsWorkload> Create(Device& device, kiln_client* client,
                                               const v1::RequestKey& key, int64_t key_count);

  // Queues one launch, on one copy of the keys.
  absl::Status Launch(kiln_client* client, int copy, uint32_t flags) const;

  // Spoils the logits, calls `launch`, which must use the first copy, and compares a sample with
  // fp64. A logit's terms may cancel, so its error is relative to their size and not to its own.
  absl::StatusOr<Accuracy> Check(absl::FunctionRef<absl::Status()> launch) const;

  double Flops() const;
  double Bytes() const;

 private:
  struct Logit {
    double value = 0, squared_terms = 0;
  };

  LogitsWorkload(Device& device, const v1::RequestKey& key, int64_t key_count);

  bool is_paged() const { return page_size_ > 0; }
  int64_t pages_per_request() const { return CeilDiv(key_count_, page_size_); }
  int64_t pages_per_copy() const { return requests_ * pages_per_request(); }
  int64_t page_bytes() const { return page_size_ * (head_dim_ + int64_t{sizeof(float)}); }

  absl::Status MakeCache();
  absl::Status MakeIndices();
  Logit Exact(int64_t row, int64_t column) const;

  v1::RequestKey key_;
  int64_t key_count_, requests_, tokens_, heads_, head_dim_, page_size_;
  std::shared_ptr<const kiln_op> op_;
  // Paged keys have only a few pages here, which the cache repeats.
  MatrixBatch q_, weights_, keys_, key_scales_, logits_;
  Buffer cache_;
  // These hold the first key of each row, or else the block tables, and the end of each row.
  Buffer starts_, ends_;
};

}  // namespace kiln::tools::harness
