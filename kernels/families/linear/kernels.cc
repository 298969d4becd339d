#include "kernels/families/linear/kernels.h"

#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/families/gemm/launch.h"

namespace kiln::kernels::linear {
namespace {

// This mirrors GatedBoxes in gated.cuh.
RecipeBuilder::TensorMap GatedMap(const ProductKernel& product, const View& weights) {
  const gemm::Matmul& matmul = product.matmul;
  RecipeBuilder::TensorMap map = gemm::sm90::MapOfB(matmul, product.tiling, weights);
  const int64_t half = matmul.n / 2;
  map.extents = {matmul.k, matmul.groups * matmul.n - half, 2};
  map.stride_bytes = {weights.row_stride, weights.row_stride * half};
  map.box = {gemm::kSmemRowBytes, product.tiling.b_run, 2 / product.tiling.cluster_m};
  return map;
}

}  // namespace

v1::Family::Parameter ScalesParameter() {
  return Choice("scales", "How the scales of activations are rounded",
                {"plain", "power-of-two|ue8m0"});
}

bool HasPowerOfTwoScales(const Request& request) { return request.Choice("scales") != "plain"; }

absl::Status RequireMultiple(const Request& request, const std::string& parameter, int of) {
  if (request.Integer(parameter) % of == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(parameter, " must be a multiple of ", of,
                                                 " for whole blocks of scales, but is ",
                                                 request.Integer(parameter)));
}

View Scratch::Take(v1::ElementType type, int64_t columns, int element_bytes) {
  const View view = {.type = type,
                     .address = address_ + rows_ * bytes_per_row_,
                     .rows = rows_,
                     .columns = columns,
                     .row_stride = columns * element_bytes,
                     .column_stride = element_bytes};
  bytes_per_row_ += columns * element_bytes;
  return view;
}

RecipeBuilder::Launch StreamLaunch(std::string entry, Value items, int sm_count) {
  // All blocks are then resident at once, which a successor's early start waits for.
  constexpr int64_t kBlocksPerSm = 4;
  return {.grid_blocks = Min(CeilDiv(items, kStreamThreads), kBlocksPerSm * sm_count),
          .block_threads = kStreamThreads,
          .entry = std::move(entry)};
}

void QuantiserKernel::Write(SourceWriter& writer) const {
  writer.Number("kK", k);
  writer.Number("kThreads", kStreamThreads);
  writer.Flag("kPowerOfTwoScales", power_of_two_scales);
  writer.Entry(entry, "linear::quantiser", kStreamThreads);
  writer.EndConfig();
}

void QuantiserKernel::AddLaunch(const View& x, const Quantised& to, RecipeBuilder& builder) const {
  constexpr int kValuesPerThread = 16;
  for (const View& view : {x, to.values, to.scales}) gemm::AddView(view, builder);
  builder.AddScalar32(x.rows);
  builder.AddLaunch(StreamLaunch(entry, x.rows * (k / kValuesPerThread), sm_count));
}

bool Gate(gemm::Tiling& tiling) {
  constexpr int kFragmentRows = 8;
  tiling.b_run = tiling.swap ? kFragmentRows : tiling.tile_n / 2;
  if (tiling.swap) return tiling.tile_n % (2 * kFragmentRows) == 0;
  tiling.store_passes = 0;
  return std::has_single_bit(static_cast<unsigned>(tiling.b_run)) && tiling.cluster_m <= 2 &&
         tiling.max_split == 1;
}

gemm::MatmulProblem::Policies ProductKernel::Policies() const {
  gemm::MatmulProblem::Policies policies = gemm::PoliciesOfGemm(matmul, gemm::Sm90Path(), tiling);
  policies.arguments = "linear::Arguments";
  if (IsGated()) {
    policies.boxes_of_b = "linear::GatedBoxes";
    policies.epilogue = "linear::GatedEpilogue";
  }
  return policies;
}

void ProductKernel::Write(const gemm::MatmulProblem::Policies& policies,
                          SourceWriter& writer) const {
  writer.Flag("kPowerOfTwoScales", power_of_two_scales);
  writer.Flag("kFp8Output", fp8_output);
  writer.Flag("kRoundsEachStep", rounds_each_step);
  gemm::WriteKernel(matmul, gemm::Sm90Path(), tiling, policies, entry, writer);
  writer.EndConfig();
}

void ProductKernel::AddParameters(const gemm::Matrices& matrices, const View& out_scales,
                                  RecipeBuilder& builder) const {
  gemm::sm90::AddParameters(
      matmul, tiling, matrices,
      IsGated() ? GatedMap(*this, matrices.b) : gemm::sm90::MapOfB(matmul, tiling, matrices.b),
      builder);
  gemm::AddView(out_scales, builder);
}

void ProductKernel::AddLaunch(Value cluster_tiles, RecipeBuilder& builder) const {
  RecipeBuilder::Launch launch = gemm::sm90::LaunchOver(matmul, tiling, cluster_tiles);
  launch.entry = entry;
  builder.AddLaunch(launch);
}

}  // namespace kiln::kernels::linear
