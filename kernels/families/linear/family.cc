// A whole block-FP8 linear layer, from BF16 activations. kernel.cuh says which kernels it takes.
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/families/gemm/launch.h"
#include "kernels/families/linear/kernels.h"

namespace kiln::kernels::linear {
namespace {

using gemm::kScaleBlock;

struct LayerOperands {
  View x, weights, weight_scales, bias;
  Quantised out;  // It has scales only if it is FP8.
  // These lie in the workspace.
  Quantised x_as_fp8;
  View out_as_bf16;
};

class LinearProblem : public Problem {
 public:
  explicit LinearProblem(Request parsed)
      : Problem(std::move(parsed)),
        matmul(gemm::ForTarget({.loop = gemm::kFp8Loop,
                                .n = request.Integer("n"),
                                .k = request.Integer("k"),
                                .accumulate = request.Flag("bias")},
                               request)),
        is_gated(request.Flag("gated")),
        has_fp8_output(request.Choice("out_dtype") == "fp8"),
        outputs(is_gated ? matmul.n / 2 : matmul.n) {}

  void DeclareOperands(RecipeBuilder& builder) const override { Declare(builder); }
  std::vector<std::unique_ptr<Candidate>> Candidates() const override;
  std::string CostModelName() const override {
    return gemm::CostModelName(gemm::Sm90Path(), matmul.loop);
  }

  LayerOperands Declare(RecipeBuilder& builder) const {
    const Tensor x(builder, "x", v1::ELEMENT_TYPE_BF16, 2);
    const Tensor weights(builder, "weights", v1::ELEMENT_TYPE_FP8_E4M3, 2);
    const Tensor scales(builder, "weight_scales", v1::ELEMENT_TYPE_FP32, 2);
    const Value m = x.PlanOver(1);
    LayerOperands all = {
        .x = x.Aligned({m, matmul.k}),
        .weights = weights.Aligned({matmul.n, matmul.k}),
        .weight_scales = scales.Strided({CeilDiv(matmul.n, kScaleBlock), matmul.k / kScaleBlock})};
    // The GEMM adds it as a matrix whose rows all lie in one place.
    if (matmul.accumulate) {
      all.bias.address = Tensor(builder, "bias", v1::ELEMENT_TYPE_BF16, 1).Packed({matmul.n});
    }
    const auto out_type = has_fp8_output ? v1::ELEMENT_TYPE_FP8_E4M3 : v1::ELEMENT_TYPE_BF16;
    all.out.values = Tensor(builder, "out", out_type, 2).Output({m, outputs});
    if (has_fp8_output) {
      all.out.scales = Tensor(builder, "out_scales", v1::ELEMENT_TYPE_FP32, 2)
                           .StridedOutput({m, outputs / kScaleBlock});
    }
    LayOut({builder.Workspace(0, LayOut({0, 0}, all)), m}, all);
    return all;
  }

  const gemm::Matmul matmul;
  const bool is_gated, has_fp8_output;
  const int64_t outputs;

 private:
  // Returns the bytes that a row takes.
  int64_t LayOut(Scratch scratch, LayerOperands& all) const {
    if (has_fp8_output) all.out_as_bf16 = scratch.Bf16(outputs);
    all.x_as_fp8 = {scratch.Fp8(matmul.k), scratch.Scales(matmul.k)};
    // The GEMM reads a column of scales at a time, so each column lies together.
    View& scales = all.x_as_fp8.scales;
    scales.row_stride = sizeof(float);
    scales.column_stride = scales.rows * sizeof(float);
    return scratch.bytes_per_row();
  }
};

class LinearCandidate : public Candidate {
 public:
  LinearCandidate(const LinearProblem& problem, const gemm::Tiling& tiling)
      : problem_(problem),
        product_{.entry = absl::StrCat("kiln_linear_n", problem.matmul.n, "_k", problem.matmul.k,
                                       "_", tiling.TileName()),
                 .matmul = problem.matmul,
                 .tiling = tiling,
                 .power_of_two_scales = HasPowerOfTwoScales(problem.request),
                 .fp8_output = problem.has_fp8_output && tiling.tile_n == kQuantisingTileN} {}

  std::string Name() const override { return product_.tiling.Name(); }
  std::string CubinName() const override { return product_.tiling.CubinName(); }

  // The GEMM's model chooses the tile, but knows nothing of the launch that some tiles would spare.
  std::vector<double> Cost(int64_t m) const override {
    const gemm::Matmul& matmul = product_.matmul;
    const bool widest_fill_gpu =
        m > 64 && CeilDiv(m, 128) * (matmul.n / kQuantisingTileN) >= matmul.sm_count;
    if (widest_fill_gpu && QuantisesAfterwards()) return {};
    // With a few rows, the widest gated tiles stream 4% slower than the model expects.
    if (problem_.is_gated && m <= 16 && !product_.tiling.swap) return {};
    return gemm::sm90::Features(matmul, product_.tiling, m);
  }

  KernelSource Source() const override {
    SourceWriter writer("kernels/families/linear/kernel.cuh");
    QuantiserOfInput().Write(writer);
    product_.Write(product_.Policies(), writer);
    if (QuantisesAfterwards()) QuantiserOfOutput().Write(writer);
    return writer.Finish(absl::StrCat(problem_.Describe(), " ", CubinName()),
                         product_.tiling.Effort());
  }

  void WriteRecipe(RecipeBuilder& builder) const override {
    const LayerOperands all = problem_.Declare(builder);
    QuantiserOfInput().AddLaunch(all.x, all.x_as_fp8, builder);
    const gemm::Matrices matrices = {.a = all.x_as_fp8.values,
                                     .b = all.weights,
                                     .c = all.bias,
                                     .d = QuantisesAfterwards() ? all.out_as_bf16 : all.out.values,
                                     .a_scales = all.x_as_fp8.scales,
                                     .b_scales = all.weight_scales};
    product_.AddParameters(matrices, all.out.scales, builder);
    product_.AddLaunch(gemm::CountClusterTiles(product_.matmul, product_.tiling, matrices),
                       builder);
    if (QuantisesAfterwards()) QuantiserOfOutput().AddLaunch(all.out_as_bf16, all.out, builder);
  }

 private:
  bool QuantisesAfterwards() const { return problem_.has_fp8_output && !product_.fp8_output; }

  QuantiserKernel QuantiserOfInput() const { return QuantiserOf("x", product_.matmul.k); }
  QuantiserKernel QuantiserOfOutput() const { return QuantiserOf("out", problem_.outputs); }
  QuantiserKernel QuantiserOf(const char* what, int64_t columns) const {
    return {absl::StrCat("kiln_quantise_", what), columns, product_.power_of_two_scales,
            product_.matmul.sm_count};
  }

  const LinearProblem& problem_;
  const ProductKernel product_;
};

std::vector<std::unique_ptr<Candidate>> LinearProblem::Candidates() const {
  std::vector<gemm::Tiling> tilings;
  for (gemm::Tiling tiling : gemm::sm90::Tilings(matmul)) {
    if (!is_gated || Gate(tiling)) tilings.push_back(tiling);
  }
  std::vector<std::unique_ptr<Candidate>> candidates;
  for (const gemm::Tiling& tiling : gemm::sm90::Fitted(matmul, std::move(tilings))) {
    candidates.push_back(std::make_unique<LinearCandidate>(*this, tiling));
  }
  return candidates;
}

absl::StatusOr<std::unique_ptr<Problem>> Parse(Request request) {
  KILN_RETURN_IF_ERROR(request.RequireHopper());
  KILN_RETURN_IF_ERROR(RequireMultiple(request, "k", kScaleBlock));
  if (request.Flag("gated")) {
    KILN_RETURN_IF_ERROR(RequireMultiple(request, "n", 2 * kScaleBlock));
    if (request.Flag("bias")) return absl::UnimplementedError("a gated layer takes no bias");
  } else if (request.Choice("out_dtype") == "fp8") {
    return absl::UnimplementedError("only a gated layer gives fp8: set gated=1, or use bf16");
  }
  return std::make_unique<LinearProblem>(std::move(request));
}

}  // namespace

void Register(Registry& registry) {
  registry.families.push_back(
      {DescribeFamily("linear", "A linear layer: quantises bf16 x, and multiplies by FP8 weights",
                      {Integer("n", "The rows of the weights", 1, gemm::kMaxN),
                       Integer("k", "The columns of x and of the weights", 1, gemm::kMaxK),
                       Flag("bias", "Adds a bias to each row"),
                       Flag("gated", "The weights are gate and then up, and out is their SwiGLU"),
                       Choice("out_dtype", "The type of out; fp8 has scales", {kBf16, kFp8}),
                       ScalesParameter()}),
       Parse});
}

}  // namespace kiln::kernels::linear
