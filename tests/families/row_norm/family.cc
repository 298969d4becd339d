// A small family that is no GEMM. It has a named parameter, a host scalar, an optional operand, a
// workspace and two launches.
#include "kernels/core/family.h"

#include "kernels/core/tensor.h"

namespace kiln::kernels::row_norm {
namespace {

struct Operands {
  Value m, x, weights, y, factors, epsilon;
};

Operands Declare(const Request& request, RecipeBuilder& builder) {
  const int64_t n = request.Integer("n");
  const Tensor x(builder, "x", v1::ELEMENT_TYPE_FP32, 2);
  const Tensor y(builder, "y", v1::ELEMENT_TYPE_FP32, 2);
  const Value m = x.PlanOver(1);
  const Value factors = builder.Workspace(/*bytes=*/0, /*bytes_per_m=*/sizeof(float));
  const Tensor weights(builder, "weights", v1::ELEMENT_TYPE_FP32, 1, Tensor::Omit::kOperand);
  return {m,
          x.Packed({m, n}),
          weights.Packed({n}),
          y.Written().Packed({m, n}),
          factors,
          builder.FloatScalar("epsilon")};
}

class WarpPerRow : public Candidate {
 public:
  explicit WarpPerRow(const Request& request) : request_(request) {}

  std::string Name() const override { return "warp-per-row"; }
  std::vector<double> Cost(int64_t /*m*/) const override { return {1}; }

  KernelSource Source() const override {
    SourceWriter writer("tests/families/row_norm/kernel.cuh");
    writer.Number("kN", request_.Integer("n"));
    writer.Flag("kMean", request_.Choice("norm") == "rms");
    writer.Entry("row_norm_measure", "row_norm::measure", /*threads=*/32);
    writer.Entry("row_norm_scale", "row_norm::scale", /*threads=*/32);
    return writer.Finish(request_.Describe());
  }

  void WriteRecipe(RecipeBuilder& builder) const override {
    const Operands all = Declare(request_, builder);
    for (const char* entry : {"row_norm_measure", "row_norm_scale"}) {
      for (const Value address : {all.x, all.weights, all.y, all.factors})
        builder.AddPointer(address);
      builder.AddScalar32(all.epsilon);
      builder.AddLaunch({.grid_blocks = all.m, .block_threads = 32, .entry = entry});
    }
  }

 private:
  const Request& request_;
};

class RowNorm : public Problem {
 public:
  using Problem::Problem;

  void DeclareOperands(RecipeBuilder& builder) const override { Declare(request, builder); }

  std::vector<std::unique_ptr<Candidate>> Candidates() const override {
    std::vector<std::unique_ptr<Candidate>> candidates;
    candidates.push_back(std::make_unique<WarpPerRow>(request));
    return candidates;
  }
};

absl::StatusOr<std::unique_ptr<Problem>> Parse(Request request) {
  return std::make_unique<RowNorm>(std::move(request));
}

}  // namespace

void Register(Registry& registry) {
  registry.families.push_back(
      {DescribeFamily("row-norm", "Divides each row by its norm",
                      {Integer("n", "The length of a row", 1, 1 << 20),
                       Choice("norm", "What a row is divided by", {"rms", "l2|euclidean"})}),
       Parse});
}

}  // namespace kiln::kernels::row_norm
