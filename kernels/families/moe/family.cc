// A whole block-FP8 expert layer. kernel.cuh says which kernels it takes.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/families/gemm/launch.h"
#include "kernels/families/linear/kernels.h"

namespace kiln::kernels::moe {
namespace {

using gemm::kScaleBlock;
using gemm::Tiling;
using linear::Quantised;

// The dispatch has a thread for each expert.
constexpr int kDispatchThreads = 1024;
constexpr int kMostChoices = 16;
constexpr int64_t kMaxSize = 1 << 16;

struct LayerOperands {
  View x, out;
  Value ids, routing_weights, expert_map;
  Quantised gate_up, down;
  // These lie in the workspace. Each but `expert_ends` has a row for each pair.
  Quantised sorted_x, activations;
  View activations_as_bf16, results, row_of_pair;
  Value expert_ends;
};

class MoeProblem : public Problem {
 public:
  explicit MoeProblem(Request parsed)
      : Problem(std::move(parsed)),
        hidden(request.Integer("hidden")),
        width(request.Integer("width")),
        experts(request.Integer("experts")),
        all_experts(std::max(request.Integer("all_experts"), experts)),
        top_k(request.Integer("top_k")) {}

  void DeclareOperands(RecipeBuilder& builder) const override { Declare(builder); }
  std::vector<std::unique_ptr<Candidate>> Candidates() const override;
  int64_t NarrowestRange() const override { return 1; }

  LayerOperands Declare(RecipeBuilder& builder) const {
    const Tensor x(builder, "x", v1::ELEMENT_TYPE_BF16, 2);
    const Value m = x.PlanOver(1);
    builder.Require(Less(m, kMaxM / top_k + 1), "x must have at most {} rows, not {}",
                    {kMaxM / top_k, m});
    LayerOperands all = {.x = x.Aligned({m, hidden})};
    all.ids = Tensor(builder, "ids", v1::ELEMENT_TYPE_INT32, 2).Packed({m, top_k});
    all.routing_weights =
        Tensor(builder, "routing_weights", v1::ELEMENT_TYPE_FP32, 2).Packed({m, top_k});
    all.gate_up = DeclareWeights("gate_up", 2 * width, hidden, builder);
    all.down = DeclareWeights("down", hidden, width, builder);
    all.out = Tensor(builder, "out", v1::ELEMENT_TYPE_BF16, 2).Output({m, hidden});
    all.expert_map =
        Tensor(builder, "expert_map", v1::ELEMENT_TYPE_INT32, 1, Tensor::Omit::kOperand)
            .Packed({all_experts});

    // The rows start at a multiple of 128 bytes if the workspace does, as TMA likes them.
    const int64_t ends_bytes = CeilDiv(experts * 4, 128) * 128;
    all.expert_ends = builder.Workspace(ends_bytes, top_k * LayOut({0, 0}, all));
    LayOut({all.expert_ends + ends_bytes, m * top_k}, all);
    return all;
  }

  gemm::Matmul Product(int64_t n, int64_t k) const {
    return gemm::ForTarget({.loop = gemm::kFp8Loop,
                            .n = n,
                            .k = k,
                            .groups = experts,
                            .grouping = gemm::Groups::kOffsets},
                           request);
  }

  // Returns how many of `tokens` an expert gets on average.
  double RowsPerExpert(int64_t tokens) const {
    return static_cast<double>(tokens * top_k) / static_cast<double>(all_experts);
  }

  const int64_t hidden, width, experts, all_experts, top_k;

 private:
  Quantised DeclareWeights(const std::string& name, int64_t n, int64_t k,
                           RecipeBuilder& builder) const {
    const Tensor values(builder, name, v1::ELEMENT_TYPE_FP8_E4M3, 3);
    const Tensor scales(builder, name + "_scales", v1::ELEMENT_TYPE_FP32, 3);
    return {{.type = v1::ELEMENT_TYPE_FP8_E4M3,
             .address = values.Packed({experts, n, k}, /*alignment=*/16),
             .batches = experts,
             .rows = n,
             .columns = k,
             .batch_stride = n * k,
             .row_stride = k,
             .column_stride = 1},
            scales.Strided({experts, n / kScaleBlock, k / kScaleBlock})};
  }

  // Returns the bytes that a pair takes.
  int64_t LayOut(linear::Scratch scratch, LayerOperands& all) const {
    // The first product has finished with its input before the second writes its results there.
    linear::Scratch reused = scratch;
    all.sorted_x = {reused.Fp8(hidden), reused.Scales(hidden)};
    all.results = scratch.Bf16(hidden);
    all.activations_as_bf16 = scratch.Bf16(width);
    all.activations = {scratch.Fp8(width), scratch.Scales(width)};
    all.row_of_pair = scratch.Int32();
    return scratch.bytes_per_row();
  }
};

class MoeCandidate : public Candidate {
 public:
  MoeCandidate(const MoeProblem& problem, const Tiling& gate_up, const Tiling& down)
      : problem_(problem),
        is_sorted_(gate_up.loads_a),
        gate_up_{.entry = "kiln_moe_gate_up_" + gate_up.TileName(),
                 .matmul = problem.Product(2 * problem.width, problem.hidden),
                 .tiling = gate_up,
                 .power_of_two_scales = linear::HasPowerOfTwoScales(problem.request),
                 .fp8_output = gate_up.tile_n == linear::kQuantisingTileN,
                 .rounds_each_step = true},
        down_{.entry = "kiln_moe_down_" + down.TileName(),
              .matmul = problem.Product(problem.hidden, problem.width),
              .tiling = down,
              .power_of_two_scales = gate_up_.power_of_two_scales},
        quantiser_{"kiln_moe_quantise", problem.width, gate_up_.power_of_two_scales,
                   gate_up_.matmul.sm_count} {}

  std::string Name() const override {
    return absl::StrCat(is_sorted_ ? "sorted-" : "pairs-", gate_up_.tiling.Name());
  }

  // An expert's weights come from memory once, and from L2 for each further tile of its rows.
  std::vector<double> Cost(int64_t m) const override {
    constexpr double kMemoryBytesPerUs = 3.1e6, kL2BytesPerUs = 5e6, kFlopsPerUs = 1.2e9;
    constexpr double kLaunchUs = 1.5;
    const double rows = problem_.RowsPerExpert(m);
    const double bytes = 3.0 * static_cast<double>(problem_.experts * problem_.hidden) *
                         static_cast<double>(problem_.width);
    if (!is_sorted_) return {3 * kLaunchUs + rows * bytes / kMemoryBytesPerUs};

    const double tile_m = gate_up_.tiling.tile_m;
    const double touched = 1 - std::exp(-rows);
    const double tiles = std::max(touched, rows / tile_m + (rows > tile_m / 2 ? 0.5 : 0));
    const double per_tile = std::max(1 / kL2BytesPerUs, 2 * tile_m / kFlopsPerUs);
    // Taller tiles read more of A, and end more slowly.
    const double first = touched / kMemoryBytesPerUs * (1 + tile_m / 1024);
    return {5 * kLaunchUs + bytes * (first + (tiles - touched) * per_tile)};
  }

  KernelSource Source() const override {
    SourceWriter writer("kernels/families/moe/kernel.cuh");
    if (is_sorted_) {
      WriteRouting(writer);
      writer.Number("kK", problem_.hidden);
      writer.Flag("kPowerOfTwoScales", gate_up_.power_of_two_scales);
      writer.Number("kThreads", kDispatchThreads);
      writer.Number("kSharedBytes", DispatchSharedBytes());
      writer.Entry(kDispatch, "moe::dispatch", kDispatchThreads);
      writer.EndConfig();
    }
    WriteProduct(gate_up_, writer);
    if (HasQuantiser()) quantiser_.Write(writer);
    WriteProduct(down_, writer);
    WriteRouting(writer);
    writer.Number("kHidden", problem_.hidden);
    writer.Flag("kSorted", is_sorted_);
    writer.Entry(kCombine, "moe::combine", linear::kStreamThreads);
    return writer.Finish(absl::StrCat(problem_.Describe(), " ", Name()),
                         gate_up_.tiling.Effort() + down_.tiling.Effort());
  }

  void WriteRecipe(RecipeBuilder& builder) const override {
    const LayerOperands all = problem_.Declare(builder);
    if (is_sorted_) AddDispatch(all, builder);
    const Quantised as_bf16 = {all.activations_as_bf16};
    Quantised x = {all.x};
    x.values.rows = all.results.rows;  // The product has a row for each pair.
    AddProduct(gate_up_, is_sorted_ ? all.sorted_x : x, all.gate_up,
               gate_up_.fp8_output ? all.activations : as_bf16, all, builder);
    if (HasQuantiser()) quantiser_.AddLaunch(as_bf16.values, all.activations, builder);
    AddProduct(down_, is_sorted_ ? all.activations : as_bf16, all.down, {all.results}, all,
               builder);
    AddCombine(all, builder);
  }

 private:
  static constexpr const char* kDispatch = "kiln_moe_dispatch";
  static constexpr const char* kCombine = "kiln_moe_combine";

  bool HasQuantiser() const { return is_sorted_ && !gate_up_.fp8_output; }
  int DispatchSharedBytes() const { return 4 * (2 * static_cast<int>(problem_.experts) + 32); }

  void WriteRouting(SourceWriter& writer) const {
    writer.Number("kExperts", problem_.experts);
    writer.Number("kAllExperts", problem_.all_experts);
    writer.Number("kTopK", problem_.top_k);
  }

  void WriteProduct(const linear::ProductKernel& product, SourceWriter& writer) const {
    gemm::MatmulProblem::Policies policies = product.Policies();
    policies.scheduler = is_sorted_ ? "moe::SortedScheduler" : "moe::PairScheduler";
    writer.Flag("kIsFirstProduct", product.IsGated());
    if (!is_sorted_) {
      policies.arguments = "moe::PairArguments";
      policies.main_loop = "moe::QuantisingLoop";
      WriteRouting(writer);
      // A token's pairs all read its row of x, and then each its own activations.
      writer.Number("kRowsPerInput", product.IsGated() ? problem_.top_k : 1);
    }
    product.Write(policies, writer);
  }

  static void AddRouting(const LayerOperands& all, RecipeBuilder& builder) {
    builder.AddPointer(all.ids);
    builder.AddPointer(all.expert_map);
  }

  void AddDispatch(const LayerOperands& all, RecipeBuilder& builder) const {
    AddRouting(all, builder);
    for (const View& view : {all.x, all.sorted_x.values, all.sorted_x.scales}) {
      gemm::AddView(view, builder);
    }
    builder.AddPointer(all.row_of_pair.address);
    builder.AddPointer(all.expert_ends);
    builder.AddScalar32(all.x.rows);
    builder.AddLaunch({.grid_blocks = Min(all.x.rows, gate_up_.matmul.sm_count),
                       .block_threads = kDispatchThreads,
                       .shared_bytes = DispatchSharedBytes(),
                       .entry = kDispatch});
  }

  void AddProduct(const linear::ProductKernel& product, const Quantised& in,
                  const Quantised& weights, const Quantised& out, const LayerOperands& all,
                  RecipeBuilder& builder) const {
    const gemm::Matrices matrices = {.a = in.values,
                                     .b = weights.values,
                                     .d = out.values,
                                     .a_scales = in.scales,
                                     .b_scales = weights.scales,
                                     .groups = all.expert_ends};
    product.AddParameters(matrices, out.scales, builder);
    if (is_sorted_) {
      product.AddLaunch(gemm::CountClusterTiles(product.matmul, product.tiling, matrices), builder);
    } else {
      AddRouting(all, builder);
      product.AddLaunch(matrices.m() * CeilDiv(product.matmul.n, product.tiling.tile_n), builder);
    }
  }

  void AddCombine(const LayerOperands& all, RecipeBuilder& builder) const {
    constexpr int kValuesPerThread = 8;
    AddRouting(all, builder);
    for (const View& view : {all.results, all.out}) gemm::AddView(view, builder);
    builder.AddPointer(all.row_of_pair.address);
    builder.AddPointer(all.routing_weights);
    builder.AddScalar32(all.x.rows);
    builder.AddLaunch(linear::StreamLaunch(
        kCombine, all.x.rows * (problem_.hidden / kValuesPerThread), gate_up_.matmul.sm_count));
  }

  const MoeProblem& problem_;
  const bool is_sorted_;
  const linear::ProductKernel gate_up_, down_;
  const linear::QuantiserKernel quantiser_;
};

// Returns the tile for one row that spreads the weights of `pairs` most evenly over the SMs.
Tiling TileForPairs(const gemm::Matmul& matmul, int64_t pairs) {
  constexpr int kRowsOfOverhead = 16;
  const auto rows_per_sm = [&](int width) {
    return CeilDiv(pairs * CeilDiv(matmul.n, width), matmul.sm_count) * (width + kRowsOfOverhead);
  };
  constexpr std::array kWidths = {128, 112, 96, 80, 64, 48, 32};
  const int width = *std::ranges::min_element(kWidths, {}, rows_per_sm);
  Tiling tiling = gemm::sm90::Tile(matmul, 8, width, /*swap=*/true);
  tiling.loads_a = false;
  return tiling;
}

std::vector<std::unique_ptr<Candidate>> MoeProblem::Candidates() const {
  const gemm::Matmul first = Product(2 * width, hidden);
  const gemm::Matmul second = Product(hidden, width);
  std::vector<std::unique_ptr<Candidate>> candidates;
  const auto add = [&](Tiling gate_up, Tiling down) {
    linear::Gate(gate_up);
    down.store_passes = down.swap ? 0 : 1;
    candidates.push_back(std::make_unique<MoeCandidate>(*this,
                                                        gemm::sm90::Fitted(first, {gate_up}).at(0),
                                                        gemm::sm90::Fitted(second, {down}).at(0)));
  };
  const int64_t pairs_of_a_token = CeilDiv(top_k * experts, all_experts);
  add(TileForPairs(first, pairs_of_a_token), TileForPairs(second, pairs_of_a_token));
  // Tiles of 192 rows win only under perfectly even routing, and measure slower under any skew.
  for (const int tile_m : {8, 16, 32, 64, 128}) {
    const bool swap = tile_m < 64;
    const Tiling tile = gemm::sm90::Tile(first, tile_m, swap ? 128 : 256, swap);
    add(tile, tile);
  }
  return candidates;
}

absl::StatusOr<std::unique_ptr<Problem>> Parse(Request request) {
  KILN_RETURN_IF_ERROR(request.RequireHopper());
  KILN_RETURN_IF_ERROR(linear::RequireMultiple(request, "hidden", kScaleBlock));
  KILN_RETURN_IF_ERROR(linear::RequireMultiple(request, "width", kScaleBlock));
  if (const int64_t all = request.Integer("all_experts");
      all != 0 && all < request.Integer("experts")) {
    return absl::InvalidArgumentError(absl::StrCat(
        "all_experts must be at least the ", request.Integer("experts"), " experts, but is ", all));
  }
  return std::make_unique<MoeProblem>(std::move(request));
}

}  // namespace

void Register(Registry& registry) {
  registry.families.push_back(
      {DescribeFamily(
           "moe", "An expert layer: the weighted sum of each token's gated MLPs",
           {Integer("hidden", "The columns of x and of out", 1, kMaxSize),
            Integer("width", "The columns of an expert's down", 1, kMaxSize),
            Integer("experts", "The experts on this GPU", 1, kDispatchThreads),
            Integer("all_experts", "The entries of expert_map; 0 for `experts`", 0, kMaxSize),
            Integer("top_k", "The experts that a token chooses", 1, kMostChoices),
            linear::ScalesParameter()}),
       Parse});
}

}  // namespace kiln::kernels::moe
