// The host side of a tiled matrix product, which the GEMMs and other families build on.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "kernels/core/family.h"
#include "kernels/core/tensor.h"

namespace kiln::kernels::gemm {

// Kernels index columns with 32 bits, and add a tile or two to them.
inline constexpr int64_t kMaxN = int64_t{1} << 24;
inline constexpr int64_t kMaxK = int64_t{1} << 24;
inline constexpr int64_t kMaxGroups = 4096;
// An FP8 scale covers so many columns of A, and so many rows and columns of B.
inline constexpr int kScaleBlock = 128;
// Contiguous groups start at multiples of this many rows.
inline constexpr int kGroupAlignment = 128;
// A k-block is this many bytes of a row of A.
inline constexpr int kSmemRowBytes = 128;

// arguments.cuh has the same list.
enum class Groups { kNone, kIndex, kPrefixSum, kCounts, kSizes, kOffsets };

// The planner knows this much of how a k-block is multiplied.
struct MainLoop {
  absl::string_view name;  // This goes into the names of kernels and cost models.
  int a_bytes, b_bytes;
  bool has_scales = false;
  absl::string_view wgmma_form;  // This follows the instruction's "m64nN".
  bool left_in_registers = false;
};

inline constexpr MainLoop kFp8Loop = {.name = "fp8",
                                      .a_bytes = 1,
                                      .b_bytes = 1,
                                      .has_scales = true,
                                      .wgmma_form = "k32.f32.e4m3.e4m3"};
inline constexpr MainLoop kBf16Loop = {
    .name = "bf16", .a_bytes = 2, .b_bytes = 2, .wgmma_form = "k16.f32.bf16.bf16"};

// This is everything about a product that decides how it is best tiled.
struct Matmul {
  int TileK() const { return kSmemRowBytes / loop.a_bytes; }
  int DBytes() const { return fp32_output ? 4 : 2; }
  bool IsDense() const { return grouping == Groups::kNone; }

  const Arch* arch;
  int sm_count;
  MainLoop loop;
  int64_t n, k;
  int64_t groups = 1;  // With no grouping, these are whole products of M rows each.
  Groups grouping = Groups::kNone;
  bool a_k_major = true, b_k_major = true;
  bool fp32_output = false;
  bool accumulate = false;
  bool batch_invariant = false;
  bool zero_padding = false;
  // A launch may ask for several sums over slices of K, each with its own tiles.
  bool has_partial_sums = false;
};

// These are the caller's tensors in the kernels' terms. A problem leaves unset what it lacks.
struct Matrices {
  Value m() const { return a.rows; }

  View a, b, c, d, a_scales, b_scales;
  Value groups;
  Value partial_sums = 1;
  std::vector<View> further_outputs;  // These follow the device's Arguments.
};

struct Tiling;

// A path is the host side of one device pipeline.
struct Path {
  absl::string_view name;   // Cost models begin with this.
  absl::string_view space;  // The pipeline has this namespace, and its files this folder.

  // Returns every tiling that is right for the GEMM within the arch's shared memory and registers.
  std::vector<Tiling> (*tilings)(const Matmul& matmul);
  void (*write_config)(const Matmul& matmul, const Tiling& tiling, SourceWriter& writer);
  void (*add_launch)(const Matmul& matmul, const Tiling& tiling, const Matrices& matrices,
                     RecipeBuilder& builder);

  // A launch takes about the dot product of its features with the model's coefficients.
  std::span<const char* const> feature_names;
  std::vector<double> (*features)(const Matmul& matmul, const Tiling& tiling, int64_t m);
};

const Path& Sm80Path();
const Path& Sm90Path();

absl::Status RequireFp8(const Arch& arch);

// Returns `matmul` with the arch, the SM count and batch invariance of `request`.
Matmul ForTarget(Matmul matmul, const Request& request);

std::string CostModelName(const Path& path, const MainLoop& loop);

// Returns a shipped cost model. `coefficients` are as `kiln calibrate` prints them.
v1::CostModel FittedOnH100(const Path& path, const MainLoop& loop,
                           std::span<const double> coefficients);

class MatmulProblem : public Problem {
 public:
  // These name the device's parts, from within namespace kiln.
  struct Policies {
    std::string header, arguments, scheduler, main_loop, epilogue;
    std::string boxes_of_b = "gemm::sm90::BoxesOfB";  // Only Hopper's loader takes this.
  };

  // Takes the arch, the SM count, N, K and batch invariance from `request`.
  MatmulProblem(Request request, Matmul matmul);

  std::string Describe() const final;
  void DeclareOperands(RecipeBuilder& builder) const final { DeclareMatrices(builder); }
  std::vector<std::unique_ptr<Candidate>> Candidates() const final;
  std::string CostModelName() const final;

  virtual Matrices DeclareMatrices(RecipeBuilder& builder) const = 0;
  // These give the GEMM's own, unless a family says otherwise.
  virtual std::vector<Tiling> Tilings() const;
  virtual Policies PoliciesFor(const Tiling& tiling) const;

  const Matmul matmul;
  const Path& path;
};

MatmulProblem::Policies PoliciesOfGemm(const Matmul& matmul, const Path& path,
                                       const Tiling& tiling);

// Writes a kernel's Config and its entry.
void WriteKernel(const Matmul& matmul, const Path& path, const Tiling& tiling,
                 const MatmulProblem::Policies& policies, absl::string_view entry,
                 SourceWriter& writer);

}  // namespace kiln::kernels::gemm
