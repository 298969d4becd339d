// D = A * B^T in FP8 or BF16: dense, or with a matrix of B for each group of A's rows.
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/families/gemm/calibration_shapes.h"
#include "kernels/families/gemm/cost_models.h"
#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels::gemm {
namespace {

Tensor::Contiguous ContiguousAxis(bool k_major) {
  return k_major ? Tensor::Contiguous::kColumns : Tensor::Contiguous::kRows;
}

class GemmProblem : public MatmulProblem {
 public:
  using MatmulProblem::MatmulProblem;

  // The caller passes a, [a_scales], b, [b_scales], d, and [c or groups].
  Matrices DeclareMatrices(RecipeBuilder& builder) const override {
    const bool fp8 = matmul.loop.has_scales;
    const bool grouped = !matmul.IsDense();
    const bool masked = matmul.grouping == Groups::kCounts;
    const auto input = fp8 ? v1::ELEMENT_TYPE_FP8_E4M3 : v1::ELEMENT_TYPE_BF16;
    const auto output = matmul.fp32_output ? v1::ELEMENT_TYPE_FP32 : v1::ELEMENT_TYPE_BF16;
    const auto shape = [&](bool per_group, Value rows, Value columns) {
      return per_group ? std::vector<Value>{matmul.groups, rows, columns}
                       : std::vector<Value>{rows, columns};
    };
    const int a_rank = masked ? 3 : 2;
    const int b_rank = grouped ? 3 : 2;
    const int64_t k_blocks = CeilDiv(matmul.k, kScaleBlock);

    Matrices all;
    const Tensor a(builder, "a", input, a_rank);
    const Value m = a.PlanOver(1);
    all.a = a.Aligned(shape(masked, m, matmul.k), ContiguousAxis(matmul.a_k_major));
    if (fp8) {
      all.a_scales = Tensor(builder, "a_scales", v1::ELEMENT_TYPE_FP32, a_rank)
                         .Strided(shape(masked, m, k_blocks));
    }
    all.b = Tensor(builder, "b", input, b_rank)
                .Aligned(shape(grouped, matmul.n, matmul.k), ContiguousAxis(matmul.b_k_major));
    if (fp8) {
      all.b_scales = Tensor(builder, "b_scales", v1::ELEMENT_TYPE_FP32, b_rank)
                         .Strided(shape(grouped, CeilDiv(matmul.n, kScaleBlock), k_blocks));
    }
    all.d = Tensor(builder, "d", output, a_rank).Output(shape(masked, m, matmul.n));
    if (matmul.accumulate) all.c = Tensor(builder, "c", output, 2).Aligned({m, matmul.n});
    if (grouped) {
      const bool wide = matmul.grouping == Groups::kSizes;
      all.groups =
          Tensor(builder, "groups", wide ? v1::ELEMENT_TYPE_INT64 : v1::ELEMENT_TYPE_INT32, 1)
              .Packed({matmul.grouping == Groups::kIndex ? m : matmul.groups});
    }
    return all;
  }
};

// Tensor cores transpose only 16-bit operands, and FP8's registers leave no room for more.
absl::Status CheckFp8(const Request& request) {
  const v1::RequestKey& key = request.key;
  if (key.layout() != "nt") {
    return absl::InvalidArgumentError(absl::StrCat("layout \"", key.layout(),
                                                   "\" is not valid for fp8 ", key.op(),
                                                   ": use nt, with a and b contiguous in K"));
  }
  if (key.out_dtype() != "bf16") {
    return absl::InvalidArgumentError(
        "only bf16 gemm can have the out_dtype fp32; fp8 gemm cannot");
  }
  if (key.accumulate()) {
    return absl::InvalidArgumentError("only bf16 gemm can accumulate into c; fp8 gemm cannot");
  }
  return RequireFp8(*request.arch);
}

absl::StatusOr<std::unique_ptr<Problem>> Parse(Request request) {
  static const std::map<std::string, Groups> kGroupings = {
      {"", Groups::kNone},         {"index", Groups::kIndex}, {"prefix-sum", Groups::kPrefixSum},
      {"counts", Groups::kCounts}, {"sizes", Groups::kSizes}, {"offsets", Groups::kOffsets}};
  const v1::RequestKey& key = request.key;
  const bool fp8 = key.dtype() == "fp8";
  if (absl::Status checked = fp8 ? CheckFp8(request) : absl::OkStatus(); !checked.ok())
    return checked;
  const Matmul matmul = {.loop = fp8 ? kFp8Loop : kBf16Loop,
                         .groups = key.groups(),
                         .grouping = kGroupings.at(key.group_layout()),
                         .a_k_major = key.layout()[0] == 'n',
                         .b_k_major = key.layout()[1] == 't',
                         .fp32_output = key.out_dtype() == "fp32",
                         .accumulate = key.accumulate(),
                         .zero_padding = key.zero_padding()};
  return std::make_unique<GemmProblem>(std::move(request), matmul);
}

}  // namespace

void Register(Registry& registry) {
  const auto n = Integer("n", "The rows of B", 1, kMaxN);
  const auto k = Integer("k", "The columns of A and B", 0, kMaxK);
  const auto dtype = [](absl::string_view usual, absl::string_view other) {
    return Choice("dtype", "The type of A and B", {usual, other});
  };
  const auto add = [&](v1::Family family, CalibrationShapes shapes) {
    *family.mutable_calibration_shapes() = std::move(shapes);
    registry.families.push_back({std::move(family), Parse});
  };
  add(DescribeFamily("gemm|dense", "D = A * B^T",
                     {n, k, dtype(kFp8, kBf16),
                      Choice("layout", "In nt, A and B are contiguous in K; fp8 has no other",
                             {"nt", "nn", "tn", "tt"}),
                      Choice("out_dtype", "The type of D; fp8 gives only bf16", {kBf16, kFp32}),
                      Flag("accumulate", "Adds an operand C; bf16 only")}),
      DenseShapes());

  const auto layout = Choice("layout", "In nn, B is contiguous in N; bf16 only", {"nt", "nn"});
  const auto out_dtype = Choice("out_dtype", "The type of D", {kBf16});
  const auto groups = Integer("groups", "The matrices of B", 1, kMaxGroups, 1);
  const auto described_by = [](std::initializer_list<absl::string_view> forms) {
    return Choice("group_layout", "How the operand `groups` describes them", forms);
  };
  add(DescribeFamily("grouped-contiguous|contiguous",
                     "A GEMM for each group of rows, padded to 128",
                     {n, k, dtype(kFp8, kBf16), layout, out_dtype, groups,
                      described_by({"index", "prefix-sum|psum"}),
                      Flag("zero_padding", "Writes zeros to the rows of D that pad the groups")}),
      ExpertShapes(512, 16384));
  add(DescribeFamily(
          "grouped-masked|masked", "A GEMM for each matrix of A, over its valid rows",
          {n, k, dtype(kFp8, kBf16), layout, out_dtype, groups, described_by({"counts"})}),
      ExpertShapes(1, 512));
  add(DescribeFamily("grouped-stacked|stacked", "A GEMM for each group of rows, with no padding",
                     {n, k, dtype(kBf16, kFp8), layout, out_dtype, groups,
                      described_by({"sizes", "offsets"})}),
      ExpertShapes(512, 16384));

  registry.cost_models.insert(registry.cost_models.end(),
                              {FittedOnH100(Sm90Path(), kFp8Loop, kSm90Fp8Costs),
                               FittedOnH100(Sm90Path(), kBf16Loop, kSm90Bf16Costs),
                               FittedOnH100(Sm80Path(), kFp8Loop, kSm80Costs),
                               FittedOnH100(Sm80Path(), kBf16Loop, kSm80Costs)});
}

}  // namespace kiln::kernels::gemm
