// The host side of the kernels that a whole layer is made of.
#pragma once

#include <string>

#include "kernels/families/gemm/sm90/sm90.h"

namespace kiln::kernels::linear {

// A gated tile of this many rows of weights has one whole block of scales as its output.
inline constexpr int kQuantisingTileN = 2 * gemm::kScaleBlock;

v1::Family::Parameter ScalesParameter();
bool HasPowerOfTwoScales(const Request& request);
absl::Status RequireMultiple(const Request& request, const std::string& parameter, int of);

// Rows of FP8 and their scales.
struct Quantised {
  View values, scales;
};

// Lays out matrices one after another in a workspace, each with `rows` rows.
class Scratch {
 public:
  Scratch(Value address, Value rows) : address_(address), rows_(rows) {}

  View Bf16(int64_t columns) { return Take(v1::ELEMENT_TYPE_BF16, columns, 2); }
  View Int32() { return Take(v1::ELEMENT_TYPE_INT32, 1, 4); }
  View Fp8(int64_t columns) { return Take(v1::ELEMENT_TYPE_FP8_E4M3, columns, 1); }
  // These are the scales of so many `columns`. Matrices that TMA reads must come before them.
  View Scales(int64_t columns) {
    return Take(v1::ELEMENT_TYPE_FP32, columns / gemm::kScaleBlock, 4);
  }

  int64_t bytes_per_row() const { return bytes_per_row_; }

 private:
  View Take(v1::ElementType type, int64_t columns, int element_bytes);

  const Value address_, rows_;
  int64_t bytes_per_row_ = 0;
};

// Returns the launch of a kernel whose threads each loop over some of `items`, with kStreamThreads
// in a block.
inline constexpr int kStreamThreads = 256;
RecipeBuilder::Launch StreamLaunch(std::string entry, Value items, int sm_count);

// This is the kernel that only quantises rows of `k` values.
struct QuantiserKernel {
  void Write(SourceWriter& writer) const;
  void AddLaunch(const View& x, const Quantised& to, RecipeBuilder& builder) const;

  std::string entry;
  int64_t k;
  bool power_of_two_scales;
  int sm_count;
};

// Makes a tiling take gate and up in turn. Returns false if it cannot.
bool Gate(gemm::Tiling& tiling);

// This is one FP8 product of a layer. A gated one gives half as many columns.
struct ProductKernel {
  bool IsGated() const { return tiling.b_run > 0; }
  gemm::MatmulProblem::Policies Policies() const;
  void Write(const gemm::MatmulProblem::Policies& policies, SourceWriter& writer) const;

  // A caller may add fields of its own between these two.
  void AddParameters(const gemm::Matrices& matrices, const View& out_scales,
                     RecipeBuilder& builder) const;
  void AddLaunch(Value cluster_tiles, RecipeBuilder& builder) const;

  std::string entry;
  gemm::Matmul matmul;
  gemm::Tiling tiling;
  bool power_of_two_scales = false;
  bool fp8_output = false;
  // SwiGLU rounds gate, up and silu(gate) to BF16, as separate kernels would.
  bool rounds_each_step = false;
};

}  // namespace kiln::kernels::linear
