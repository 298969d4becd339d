#pragma once

#include <array>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "client/lib/driver.h"
#include "client/lib/program.h"
#include "client/lib/tensor_map.h"

namespace kiln::client {

// A kiln.v1.Recipe, checked and laid out once so that a launch only does arithmetic.
class Recipe {
 public:
  // The limit of a kernel's parameters on every driver.
  static constexpr size_t kMaxArgumentBytes = 4096;

  // Accepts nothing that could make Launch read or write out of bounds.
  Status Parse(const Kiln__V1__Recipe& recipe);

  // Checks the operands and launches `function`. Allocates nothing unless it fails. The caller
  // clears KILN_LAUNCH_PDL where the GPU or the driver lacks it.
  Status Launch(const Driver& driver, CUfunction function, Operands operands, void* stream,
                uint32_t flags) const;

  // Launch refuses operands that need a larger cluster than this.
  void LimitCluster(int blocks) { largest_cluster_ = blocks; }
  unsigned block_threads() const { return block_threads_; }
  unsigned shared_bytes() const { return shared_bytes_; }

  // Whether the kernel's struct can be this large, given the padding at its end.
  bool FitsArgumentOf(size_t bytes) const {
    return bytes >= argument_bytes_ && bytes <= PaddedArgumentBytes();
  }
  size_t argument_bytes() const { return argument_bytes_; }

 private:
  using Slot = Program::Slot;

  struct Operand {
    std::string name;
    int32_t dtype;
    int min_rank;
    int max_rank;
  };
  struct Complaint {
    std::string message;
    std::vector<Slot> shown;
  };
  struct Scalar {
    size_t offset;
    size_t bytes;
    Slot value;
  };
  struct TensorMap {
    size_t offset;
    TensorMapFormat format;
    Slot address;
    std::array<Slot, kMaxTensorMapRank> extents;
    std::array<Slot, kMaxTensorMapRank> stride_bytes;
    std::unique_ptr<LastTensorMap> last;
  };

  Status ParseOperand(const Kiln__V1__Operand& operand);
  Status ParsePrecondition(const Kiln__V1__Precondition& precondition);
  Status ParseParameter(const Kiln__V1__Parameter& parameter);
  Status ParseScalar(uint32_t value, size_t bytes);
  Status ParseTensorMap(const Kiln__V1__TensorMap& map);
  Status FindSlots(const uint32_t* values, size_t count, Slot* slots) const;
  // Adds a field to the kernel's struct and returns its offset.
  size_t AddField(size_t bytes, size_t alignment);
  size_t PaddedArgumentBytes() const;

  Status CheckOperands(Operands operands) const;
  Status CheckPreconditions(const Program::Values& values) const;
  Status PackArgument(const Driver& driver, const Program::Values& values,
                      std::byte* argument) const;

  std::vector<Operand> operands_;
  Program program_;
  std::vector<Slot> conditions_;
  std::vector<Complaint> complaints_;  // One for each condition.
  Slot grid_blocks_ = 0;
  Slot cluster_blocks_ = 0;
  unsigned block_threads_ = 0;
  unsigned shared_bytes_ = 0;
  int largest_cluster_ = std::numeric_limits<int>::max();
  bool supports_pdl_ = false;
  std::vector<Scalar> scalars_;
  std::vector<TensorMap> tensor_maps_;
  size_t argument_bytes_ = 0;
};

}  // namespace kiln::client
