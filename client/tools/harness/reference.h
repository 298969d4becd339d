#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/tools/harness/workload.h"

namespace kiln::tools::harness {

// Returns both ends of [0, size), and a random index from each of `strips` equal parts.
std::set<int64_t> SampleIndices(int64_t size, int64_t strips);

// The elements are BF16 or FP32.
bool AllFinite(const std::vector<std::byte>& elements, size_t element_bytes);

struct Accuracy {
  // This is ||out - ref|| / ||ref|| over the sample. It is infinite if a sampled row holds, in any
  // column, a value that is not finite or was not written.
  double error = 0;
  // This is 2e-3. Only an output of so few values that rounding them could pass this is allowed
  // more.
  double tolerance = 0;

  // Says by how much the result is wrong, if it is.
  absl::Status Verdict() const;
};

// A reference is a workload's result in fp64 on the dequantised inputs, at a sample of rows and
// columns: the edges of the matrix and of the first and last groups, and one from each of many
// equal strips.
class Reference {
 public:
  // `workload` must outlive this.
  explicit Reference(const Workload& workload);

  // Spoils the output, calls `launch`, which must use the first copy of the weights, and compares.
  absl::StatusOr<Accuracy> Check(absl::FunctionRef<absl::Status()> launch) const;

 private:
  struct Row {
    const Group* group;
    int64_t index;
    std::vector<double> values;  // There is one for each of `columns_`.
    double square_sum = 0;
  };

  void ChooseSample();
  void Compute();
  absl::StatusOr<double> ProductError() const;
  absl::StatusOr<double> SquareSumError() const;
  double Tolerance() const;

  const Workload& workload_;
  std::vector<Row> rows_;
  std::vector<int64_t> columns_;
};

}  // namespace kiln::tools::harness
