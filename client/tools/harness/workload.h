#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/harness/device.h"
#include "client/tools/harness/matrix_batch.h"
#include "kiln/kiln.h"
#include "kiln/v1/key.pb.h"

namespace kiln::tools::harness {

// How a server launches: early, on weights that no running kernel writes.
inline constexpr uint32_t kServingFlags = KILN_LAUNCH_PDL | KILN_LAUNCH_CONSTANT_WEIGHTS;

// Rows of A and D that one matrix of B multiplies. A dense problem has one.
struct Group {
  int64_t weights;  // Batch of B.
  int64_t batch;    // Batch of A and D.
  int64_t first_row;
  int64_t rows;
};

// The random operands of one shape of any family, laid out as engines pass them, with the rows
// spread evenly over the groups. Workloads of one Device share their memory.
struct Workload {
  // `key` is normalised. `splits` is the number of partial sums of hc-prenorm.
  static absl::StatusOr<Workload> Create(Device& device, const v1::RequestKey& key, int splits = 1);

  // Queues one launch through libkiln, on one copy of the weights. `flags` are KILN_LAUNCH_*.
  absl::Status Launch(kiln_client* client, int copy, uint32_t flags) const;

  double Flops() const;
  // Of the operands that a launch must read or write.
  double Bytes() const;

  Device* device = nullptr;
  v1::RequestKey key;
  // Of the weights: together too large for L2, as a model's layers are.
  int copies = 1;
  std::vector<Group> groups;
  MatrixBatch a, a_scales, b, b_scales, c, d;
  MatrixBatch square_sums;  // A row for each split.
  kiln_tensor group_tensor{};
  kiln_group_layout group_layout{};
  Buffer group_memory;
};

using OwnedClient = std::unique_ptr<kiln_client, void (*)(kiln_client*)>;

// A client that compiles with the key's `compiler` and obeys its `force_tile`.
absl::StatusOr<OwnedClient> CreateClient(const std::string& socket, const v1::RequestKey& key);

}  // namespace kiln::tools::harness
