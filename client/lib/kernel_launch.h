#pragma once

#include <array>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "client/lib/modules.h"
#include "client/lib/program.h"
#include "client/lib/tensor_map.h"

namespace kiln::client {

// One launch of a recipe: its grid, and how its kernel's parameter is packed from the values.
class KernelLaunch {
 public:
  // Every driver takes this much of parameters.
  static constexpr size_t kMaxArgumentBytes = 4096;

  // Reads the launch's own fields of `recipe`, whose values `program` computes.
  Status Parse(const Kiln__V1__Recipe& recipe, const Program& program);

  // Finds the kernel in `module`, where `usual_entry` is the one of a recipe that names none.
  Status Load(const Driver& driver, const Modules& modules, CUmodule module,
              const char* usual_entry);
  void SetFunction(CUfunction function) { function_ = function; }

  Status CheckGrid(const Program::Values& values) const;
  Status Run(const Driver& driver, const Program::Values& values, void* stream, bool pdl) const;

  // Returns whether the kernel's struct can be this large, given the padding at its end.
  bool FitsArgumentOf(size_t bytes) const {
    return bytes >= argument_bytes_ && bytes <= PaddedArgumentBytes();
  }
  size_t argument_bytes() const { return argument_bytes_; }

 private:
  using Slot = Program::Slot;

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

  Status ParseParameter(const Kiln__V1__Parameter& parameter, const Program& program);
  Status ParseTensorMap(const Kiln__V1__TensorMap& map, const Program& program);
  // Adds a field to the kernel's struct and returns its offset.
  size_t AddField(size_t bytes, size_t alignment);
  size_t PaddedArgumentBytes() const;
  Status PackArgument(const Driver& driver, const Program::Values& values,
                      std::byte* argument) const;

  std::string entry_;
  CUfunction function_ = nullptr;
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
