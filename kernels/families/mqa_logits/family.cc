// The logits of a sparse-attention indexer, over ragged or paged keys. pipeline.cuh has the
// formula.
#include "kernels/core/family.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/core/tensor.h"
#include "kernels/core/wgmma_source.h"

namespace kiln::kernels::mqa_logits {
namespace {

constexpr int kTileKeys = 64;
// A warpgroup's scores and weights for so many heads of all its rows fit its registers.
constexpr int kMostColumns = 128;
constexpr int kScaleBytes = 4;

// This is how a block divides its work, as pipeline.cuh describes it.
struct Geometry {
  int rows() const { return row_groups * group_rows; }

  int heads, head_dim;
  int group_rows, row_groups, turns;
  int query_stages, most_key_stages;
};

// Both forms give the kernel these. The pages of ragged keys are one long page.
struct Operands {
  Value rows, queries;
  View weights, logits;
  Value keys, key_scales, key_stride;
  Value pages = 1, page_keys, page_stride;
  Value compressed;
};

class LogitsProblem : public Problem {
 public:
  LogitsProblem(Request request, Geometry geometry)
      : Problem(std::move(request)), geometry(geometry) {}

  void DeclareOperands(RecipeBuilder& builder) const final { WriteRecipe(builder); }
  std::vector<std::unique_ptr<Candidate>> Candidates() const final;

  virtual void WriteRecipe(RecipeBuilder& builder) const = 0;
  // Returns a writer whose Config has the members that only this form reads.
  virtual SourceWriter BeginSource() const = 0;

  int Threads() const { return 128 * (geometry.row_groups * geometry.turns + 1); }
  bool HasFp32Output() const { return request.Choice("out_dtype") == "fp32"; }

  // The keys get what the queries leave. This mirrors Shared in pipeline.cuh.
  int KeyStages() const {
    constexpr int kSegmentsAndBarriers = 1024;
    const int per_row = geometry.head_dim + kScaleBytes;
    const int queries = geometry.query_stages * geometry.rows() * geometry.heads * per_row;
    const int stages = (SharedBytes() - queries - kSegmentsAndBarriers) / (kTileKeys * per_row);
    return std::min(stages, geometry.most_key_stages) / geometry.turns * geometry.turns;
  }
  // A block fills its SM, or blocks would crowd onto those that their predecessor left idle.
  int SharedBytes() const { return request.arch->max_shared_bytes; }

  const Geometry geometry;

 protected:
  v1::ElementType OutputType() const {
    return HasFp32Output() ? v1::ELEMENT_TYPE_FP32 : v1::ELEMENT_TYPE_BF16;
  }

  // Adds the fields of Parameters that come before the source's own. A box holds `box_keys`.
  void AddCommonFields(const Operands& all, int box_keys, RecipeBuilder& builder) const {
    const int heads = geometry.heads;
    const int head_dim = geometry.head_dim;
    builder.AddTensorMap({.type = v1::ELEMENT_TYPE_FP8_E4M3,
                          .address = all.queries,
                          .extents = {head_dim, heads, all.rows},
                          .stride_bytes = {head_dim, heads * head_dim},
                          .box = {head_dim, heads, geometry.group_rows},
                          .swizzle_bytes = head_dim});
    builder.AddTensorMap(
        {.type = v1::ELEMENT_TYPE_FP32,
         .address = all.weights.address,
         .extents = {heads, all.rows, 1},
         .stride_bytes = {Select(Less(1, all.rows), all.weights.row_stride, heads * kScaleBytes),
                          0},
         .box = {heads, geometry.rows(), 1}});
    builder.AddTensorMap({.type = v1::ELEMENT_TYPE_FP8_E4M3,
                          .address = all.keys,
                          .extents = {head_dim, all.page_keys, all.pages},
                          .stride_bytes = {all.key_stride, all.page_stride},
                          .box = {head_dim, box_keys, 1},
                          .swizzle_bytes = head_dim,
                          .l2_promotion_bytes = 256});
    builder.AddTensorMap(
        {.type = v1::ELEMENT_TYPE_FP32,
         .address = all.key_scales,
         .extents = {all.page_keys, 1, all.pages},
         .stride_bytes = {CeilDiv(all.page_keys * kScaleBytes, 16) * 16, all.page_stride},
         .box = {box_keys, 1, 1}});
    builder.Require(Less(all.logits.columns, kMaxM + 1),
                    "logits must have at most {} columns, not {}", {kMaxM, all.logits.columns});
    builder.AddPointer(all.logits.address);
    builder.AddScalar64(all.logits.row_stride);
    builder.AddScalar32(all.logits.columns);
    builder.AddScalar32(all.compressed);
  }

  void AddLaunch(const Operands& all, Value blocks, RecipeBuilder& builder) const {
    const Value has_work = Min(Min(all.rows, all.logits.columns), Min(all.page_keys, all.pages));
    builder.AddLaunch({.grid_blocks = Select(has_work, Min(blocks, request.key.sm_count()), 0),
                       .block_threads = Threads(),
                       .shared_bytes = SharedBytes()});
  }
};

// Prefill is bound by the tensor cores. Three warpgroups share each tile of keys, so that two can
// multiply while the third adds up its heads, and L2 sends each key to a third as many blocks.
class RaggedLogits : public LogitsProblem {
 public:
  RaggedLogits(Request request, int heads, int head_dim)
      : LogitsProblem(std::move(request), {.heads = heads,
                                           .head_dim = head_dim,
                                           .group_rows = kMostColumns / heads,
                                           .row_groups = 3,
                                           .turns = 1,
                                           .query_stages = 2,
                                           .most_key_stages = 16}) {}

  SourceWriter BeginSource() const override {
    SourceWriter writer("kernels/families/mqa_logits/ragged.cuh");
    writer.Type("Source", "mqa_logits::Ragged");
    return writer;
  }

  void WriteRecipe(RecipeBuilder& builder) const override {
    const Tensor q(builder, "q", v1::ELEMENT_TYPE_FP8_E4M3, 3);
    const Tensor keys(builder, "keys", v1::ELEMENT_TYPE_FP8_E4M3, 2);
    const Tensor key_scales(builder, "key_scales", v1::ELEMENT_TYPE_FP32, 1);
    const Tensor weights(builder, "weights", v1::ELEMENT_TYPE_FP32, 2);
    const Tensor starts(builder, "starts", v1::ELEMENT_TYPE_INT32, 1);
    const Tensor ends(builder, "ends", v1::ELEMENT_TYPE_INT32, 1);
    const Tensor logits(builder, "logits", OutputType(), 2);
    const Value m = q.PlanOver(2);
    const Value n = keys.Extent(1);
    const bool compressed = request.Choice("form") == "compressed";
    builder.Require(Less(n, kMaxM + 1), "keys must have at most {} rows, not {}", {kMaxM, n});
    const View key_rows = keys.Aligned({n, geometry.head_dim});
    const Operands all = {
        .rows = m,
        .queries = q.Packed({m, geometry.heads, geometry.head_dim}, /*alignment=*/16),
        .weights = weights.Aligned({m, geometry.heads}),
        .logits = logits.Output({m, compressed ? logits.Extent(0) : n}),
        .keys = key_rows.address,
        .key_scales = key_scales.Packed({n}, /*alignment=*/16),
        .key_stride = Select(Less(1, n), key_rows.row_stride, geometry.head_dim),
        .page_keys = n,
        .compressed = compressed ? 1 : 0};
    AddCommonFields(all, kTileKeys, builder);

    // So many segments for each SM even out unequal ranges, and leave little of the last wave idle.
    constexpr int64_t kSegmentsPerSm = 16;
    const int64_t sm_count = request.key.sm_count();
    const Value row_blocks = CeilDiv(m, geometry.rows());
    const Value splits =
        Max(Min(Value(kSegmentsPerSm * sm_count) / row_blocks, CeilDiv(n, 8 * kTileKeys)), 1);
    builder.AddPointer(starts.Packed({m}));
    builder.AddPointer(ends.Packed({m}));
    for (const Value value : {m, n, splits, Value(request.Choice("form") == "cleaned" ? 1 : 0)})
      builder.AddScalar32(value);
    AddLaunch(all, row_blocks * splits, builder);
  }
};

// Decoding is bound by memory. Three warpgroups take the tiles in turn, unless a request's tokens
// have so many heads that two must share each tile. A ring of 24 stages measures up to 9% slower
// than one of 8.
class PagedLogits : public LogitsProblem {
 public:
  PagedLogits(Request request, int heads, int head_dim, int tokens)
      : LogitsProblem(std::move(request), Divide(heads, head_dim, tokens)) {}

  SourceWriter BeginSource() const override {
    SourceWriter writer("kernels/families/mqa_logits/paged.cuh");
    writer.Type("Source", "mqa_logits::Paged");
    writer.Number("kPageKeys", request.Integer("page_size"));
    return writer;
  }

  void WriteRecipe(RecipeBuilder& builder) const override {
    const Tensor q(builder, "q", v1::ELEMENT_TYPE_FP8_E4M3, 4);
    const Tensor cache(builder, "cache", v1::ELEMENT_TYPE_UINT8, 4);
    const Tensor weights(builder, "weights", v1::ELEMENT_TYPE_FP32, 2);
    const Tensor lengths(builder, "lengths", v1::ELEMENT_TYPE_INT32, 2);
    const Tensor table(builder, "block_table", v1::ELEMENT_TYPE_INT32, 2);
    const Tensor logits(builder, "logits", OutputType(), 2);
    const Value requests = q.PlanOver(3);
    const int tokens = geometry.rows();
    const Value rows = requests * tokens;
    builder.Require(Less(rows, kMaxM + 1), "q must have at most {} tokens, not {}", {kMaxM, rows});
    const auto page_size = static_cast<int>(request.Integer("page_size"));
    const Value pages = DeclareCache(cache, page_size, builder);
    const Operands all = {.rows = rows,
                          .queries = q.Packed({requests, tokens, geometry.heads, geometry.head_dim},
                                              /*alignment=*/16),
                          .weights = weights.Aligned({rows, geometry.heads}),
                          .logits = logits.Output({rows, logits.Extent(0)}),
                          .keys = pages,
                          .key_scales = pages + page_size * geometry.head_dim,
                          .key_stride = geometry.head_dim,
                          .pages = cache.Extent(3),
                          .page_keys = page_size,
                          .page_stride = Select(Less(1, cache.Extent(3)), cache.StrideBytes(3), 0)};
    AddCommonFields(all, page_size, builder);

    const View length_view = lengths.Strided({requests, tokens});
    const View table_view = table.Strided({requests, table.Extent(0)});
    builder.Require(Equal(table_view.column_stride, sizeof(int32_t)) | Less(table_view.columns, 2),
                    "block_table must be contiguous along its last axis");
    builder.AddPointer(length_view.address);
    builder.AddScalar64(length_view.row_stride / sizeof(int32_t));
    builder.AddScalar64(length_view.column_stride / sizeof(int32_t));
    builder.AddPointer(table_view.address);
    builder.AddScalar64(table_view.row_stride / sizeof(int32_t));
    builder.AddScalar32(requests);
    const Value longest = Min(table_view.columns * page_size, all.logits.columns);
    builder.AddScalar32(longest);
    AddLaunch(all, requests * CeilDiv(longest, kTileKeys), builder);
  }

 private:
  static Geometry Divide(int heads, int head_dim, int tokens) {
    const int row_groups = heads * tokens > kMostColumns ? 2 : 1;
    return {.heads = heads,
            .head_dim = head_dim,
            .group_rows = tokens / row_groups,
            .row_groups = row_groups,
            .turns = row_groups == 1 ? 3 : 1,
            .query_stages = 3,
            .most_key_stages = row_groups == 1 ? 9 : 8};
  }

  // Whatever its shape says, a page holds all of its keys and then all of their scales.
  Value DeclareCache(const Tensor& cache, int page_size, RecipeBuilder& builder) const {
    const int entry_bytes = geometry.head_dim + kScaleBytes;
    const View page = cache.Strided({cache.Extent(3), page_size, 1, entry_bytes});
    builder.Require(Equal(page.column_stride, 1) & Equal(page.batch_stride, entry_bytes),
                    "each page of cache must be contiguous");
    const Value stride = Select(Less(1, cache.Extent(3)), cache.StrideBytes(3), 0);
    builder.Require(Equal((page.address | stride) & 15, 0) & Less(-1, stride),
                    "each page of cache must start at a multiple of 16 bytes, past the one before");
    return page.address;
  }
};

// One kernel serves every length and batch size.
class OnlyCandidate : public Candidate {
 public:
  explicit OnlyCandidate(const LogitsProblem& problem) : problem_(problem) {}

  std::string Name() const override {
    return absl::StrCat(problem_.geometry.rows(), "x", kTileKeys, "-s", problem_.KeyStages());
  }

  // M does not tell how many keys there are, so there is nothing to estimate from.
  std::vector<double> Cost(int64_t /*m*/) const override { return {0}; }

  KernelSource Source() const override {
    const Geometry& geometry = problem_.geometry;
    SourceWriter writer = problem_.BeginSource();
    writer.Number("kHeads", geometry.heads);
    writer.Number("kHeadDim", geometry.head_dim);
    writer.Number("kGroupRows", geometry.group_rows);
    writer.Number("kRowGroups", geometry.row_groups);
    writer.Number("kTurns", geometry.turns);
    writer.Number("kQueryStages", geometry.query_stages);
    writer.Number("kKeyStages", problem_.KeyStages());
    writer.Number("kSharedBytes", problem_.SharedBytes());
    writer.Flag("kFp32Output", problem_.HasFp32Output());
    writer.Member(WgmmaMultiply(geometry.group_rows * geometry.heads, "k32.f32.e4m3.e4m3",
                                geometry.head_dim / 32));
    writer.Entry(absl::StrCat("kiln_mqa_logits_h", geometry.heads, "_d", geometry.head_dim, "_r",
                              geometry.rows()),
                 "mqa_logits", problem_.Threads());
    return writer.Finish(problem_.Describe());
  }

  void WriteRecipe(RecipeBuilder& builder) const override { problem_.WriteRecipe(builder); }

 private:
  const LogitsProblem& problem_;
};

std::vector<std::unique_ptr<Candidate>> LogitsProblem::Candidates() const {
  std::vector<std::unique_ptr<Candidate>> candidates;
  candidates.push_back(std::make_unique<OnlyCandidate>(*this));
  return candidates;
}

absl::StatusOr<std::unique_ptr<Problem>> Parse(Request request) {
  KILN_RETURN_IF_ERROR(request.RequireHopper());
  const auto heads = static_cast<int>(request.Integer("heads"));
  const auto head_dim = static_cast<int>(request.Integer("head_dim"));
  if (request.key.op() == "mqa-logits") {
    return std::make_unique<RaggedLogits>(std::move(request), heads, head_dim);
  }
  const auto tokens = static_cast<int>(request.Integer("next_n"));
  return std::make_unique<PagedLogits>(std::move(request), heads, head_dim, tokens);
}

}  // namespace

void Register(Registry& registry) {
  const auto heads = Choice("heads", "The query heads", {"64", "32"});
  const auto head_dim = Choice("head_dim", "The length of a key", {"128", "64", "32"});
  const auto out_dtype = Choice("out_dtype", "The type of the logits", {kFp32, kBf16});
  registry.families.push_back(
      {DescribeFamily("mqa-logits", "An indexer's logits, for a range of keys in each row",
                      {heads, head_dim, out_dtype,
                       Choice("form",
                              "A compressed row starts at its first key; a cleaned one has -inf "
                              "outside its range",
                              {"plain", "cleaned", "compressed"})}),
       Parse});
  registry.families.push_back(
      {DescribeFamily(
           "paged-mqa-logits", "An indexer's logits, for keys in the pages of a cache",
           {heads, head_dim, out_dtype, Choice("page_size", "The keys in a page", {"64", "32"}),
            Choice("next_n", "The tokens of each request", {"1", "2", "4"})}),
       Parse});
}

}  // namespace kiln::kernels::mqa_logits
