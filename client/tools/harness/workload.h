#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/harness/device.h"
#include "client/tools/harness/matrix_batch.h"
#include "client/tools/harness/op.h"
#include "client/tools/harness/timing.h"

namespace kiln::tools::harness {

// A group is the rows of A and D that one matrix of B multiplies. A dense problem has one.
struct Group {
  int64_t weights;  // This indexes the batches of B.
  int64_t batch;    // This indexes those of A and D.
  int64_t first_row;
  int64_t rows;
};

// Opens the op of a normalised key. A workload knows an operand by its name, and is only ever a
// matrix product, so any other family is UNIMPLEMENTED.
absl::StatusOr<std::shared_ptr<const kiln_op>> OpenProduct(kiln_client* client,
                                                           const v1::RequestKey& key);

// A workload holds the random operands of one shape, laid out as engines pass them, with the rows
// spread evenly over the groups. Workloads of one Device share their memory.
struct Workload : Rotation {
  // `key` is normalised. An op that can give partial sums over K gives `splits` of them.
  static absl::StatusOr<Workload> Create(Device& device, kiln_client* client,
                                         const v1::RequestKey& key, int splits = 1);

  // Queues one launch through libkiln, on one copy of the weights. `flags` are KILN_LAUNCH_*.
  absl::Status Launch(kiln_client* client, int copy, uint32_t flags) const;

  double Flops() const;
  // Counts the operands that a launch must read or write.
  double Bytes() const;

  v1::RequestKey key;
  std::shared_ptr<const kiln_op> op;
  std::vector<Group> groups;
  MatrixBatch a, a_scales, b, b_scales, c, d;
  MatrixBatch square_sums;  // It has a row for each split.
  kiln_tensor group_tensor{};
  Buffer group_memory;
};

}  // namespace kiln::tools::harness
