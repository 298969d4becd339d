// HyperConnection's pre-norm: D = A * B^T for bf16 A and fp32 B, and each row's sum of squares.
#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/families/gemm/calibration_shapes.h"
#include "kernels/families/gemm/sm90/sm90.h"

namespace kiln::kernels::hc_prenorm {
namespace {

using gemm::Tiling;
using gemm::Weights;

constexpr int kMaxPartialSums = 1024;
constexpr int kWidestTile = 32;

constexpr gemm::MainLoop kTf32Loop = {.name = "tf32",
                                      .a_bytes = 2,
                                      .b_bytes = 4,
                                      .wgmma_form = "k8.f32.tf32.tf32",
                                      .left_in_registers = true};

// The Hopper coefficients are fitted to kernels/calibration/h100.jsonl.xz.
constexpr auto kSm90Costs = std::to_array<double>(
    {1.22415, 0,       0,        0,         0.865981, 0,    0,        0.967294,
     6.01439, 0,       0.476072, 0.0666267, 2.85958,  0,    0,        1.20548,
     0.13,    0.05,    0,        0,         0,        0.04, 0,        9.69184,
     10.4239, 6.32301, 0.708964, 0.380387,  0,        0,    0.141623, 0});
constexpr auto kSm80Costs =
    std::to_array<double>({1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728});

// NOLINTBEGIN(modernize-avoid-c-arrays): the compiler counts the rows.
// With S residual streams, N is S * (S + 2), and K is S hidden sizes.
constexpr Weights kTraining[] = {
    {24, 4096}, {24, 7168},  {24, 10240}, {24, 16384}, {24, 24576}, {24, 28672}, {8, 8192},
    {8, 14336}, {48, 12288}, {80, 32768}, {24, 8192},  {24, 12288}, {24, 20480}, {24, 32768},
};
constexpr Weights kHeldOut[] = {{24, 11520}, {24, 14336}, {24, 18432}, {24, 26624}};
// NOLINTEND(modernize-avoid-c-arrays)

class PrenormProblem : public gemm::MatmulProblem {
 public:
  explicit PrenormProblem(Request request)
      : MatmulProblem(std::move(request),
                      {.loop = kTf32Loop, .fp32_output = true, .has_partial_sums = true}) {}

  // A leading axis on both outputs asks for that many partial sums over K.
  gemm::Matrices DeclareMatrices(RecipeBuilder& builder) const override {
    const Tensor a(builder, "a", v1::ELEMENT_TYPE_BF16, 2);
    const Tensor b(builder, "b", v1::ELEMENT_TYPE_FP32, 2);
    const Tensor d(builder, "d", v1::ELEMENT_TYPE_FP32, 3, Tensor::Omit::kFirstAxis);
    const Tensor squares(builder, "square_sums", v1::ELEMENT_TYPE_FP32, 2,
                         Tensor::Omit::kFirstAxis);
    const Value m = a.PlanOver(1);
    const Value sums = d.Extent(2);
    builder.Require(Less(0, sums) & Less(sums, kMaxPartialSums + 1),
                    "d must hold from 1 to {} partial sums, not {}", {kMaxPartialSums, sums});

    gemm::Matrices all = {.a = a.Aligned({m, matmul.k}),
                          .b = b.Aligned({matmul.n, matmul.k}),
                          .d = d.Output({sums, m, matmul.n}),
                          .partial_sums = sums};
    // The device sees the sums of squares as a batch of one-column matrices.
    const View view = squares.StridedOutput({sums, m});
    all.further_outputs = {{.address = view.address,
                            .batch_stride = view.row_stride,
                            .row_stride = view.column_stride}};
    return all;
  }

  std::vector<Tiling> Tilings() const override {
    std::vector<Tiling> all;
    if (&path == &gemm::Sm80Path()) {
      all = path.tilings(matmul);
      std::erase_if(all, [](const Tiling& tiling) { return tiling.tile_n > kWidestTile; });
      return all;
    }
    const auto tile_n = static_cast<int>(std::min<int64_t>(CeilDiv(matmul.n, 8) * 8, kWidestTile));
    for (const int tile_m : {64, 128}) {
      const Tiling whole = gemm::sm90::Tile(matmul, tile_m, tile_n);
      if (matmul.batch_invariant) {
        all.push_back(whole);
        continue;
      }
      // Each may split K, since only the launch knows how many blocks the partial sums keep busy.
      for (const int split : gemm::sm90::kMaxSplits) all.emplace_back(whole).max_split = split;
    }
    return gemm::sm90::Fitted(matmul, std::move(all));
  }

  Policies PoliciesFor(const Tiling& /*tiling*/) const override {
    return {.header = absl::StrCat("kernels/families/hc_prenorm/", path.space, ".cuh"),
            .arguments = "hc_prenorm::Arguments",
            .scheduler = "hc_prenorm::Scheduler",
            .main_loop = absl::StrCat("hc_prenorm::", path.space, "::MainLoop"),
            .epilogue = "hc_prenorm::Epilogue"};
  }
};

absl::StatusOr<std::unique_ptr<Problem>> Parse(Request request) {
  return std::make_unique<PrenormProblem>(std::move(request));
}

}  // namespace

void Register(Registry& registry) {
  v1::Family family =
      DescribeFamily("hc-prenorm", "HyperConnection: D = A * B^T, and each row's sum of squares",
                     {Integer("n", "The rows of B", 1, gemm::kMaxN),
                      Integer("k", "The columns of A and B", 0, gemm::kMaxK),
                      Choice("dtype", "What bf16 A and fp32 B are multiplied as", {"tf32"}),
                      Choice("layout", "A and B are contiguous in K", {"nt"}),
                      Choice("out_dtype", "The type of D", {kFp32})});
  *family.mutable_calibration_shapes() = gemm::DescribeShapes(1, 8192, kTraining, kHeldOut);
  registry.families.push_back({std::move(family), Parse});
  registry.cost_models.push_back(FittedOnH100(gemm::Sm90Path(), kTf32Loop, kSm90Costs));
  registry.cost_models.push_back(FittedOnH100(gemm::Sm80Path(), kTf32Loop, kSm80Costs));
}

}  // namespace kiln::kernels::hc_prenorm
