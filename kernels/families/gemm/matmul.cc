#include "kernels/families/gemm/matmul.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels::gemm {
namespace {

Matmul Sized(Matmul matmul, const Request& request) {
  matmul.arch = request.arch;
  matmul.sm_count = request.key.sm_count();
  matmul.n = request.Integer("n");
  matmul.k = request.Integer("k");
  matmul.batch_invariant = request.key.batch_invariant();
  return matmul;
}

const Path& PathFor(const Request& request) {
  // TMA cannot describe a matrix with no columns.
  const bool hopper = request.arch->capability == 90 && request.Integer("k") > 0;
  return hopper && !absl::StartsWith(request.key.force_tile(), Sm80Path().name) ? Sm90Path()
                                                                                : Sm80Path();
}

class TiledCandidate : public Candidate {
 public:
  TiledCandidate(const MatmulProblem& problem, Tiling tiling)
      : problem_(problem), tiling_(tiling) {}

  std::string Name() const override { return tiling_.Name(); }

  // Only whether K is split is compiled in, and not how far.
  std::string CubinName() const override {
    Tiling whole = tiling_;
    whole.max_split = 1;
    return whole.Name() + (tiling_.max_split > 1 ? "-k" : "");
  }

  std::vector<double> Cost(int64_t m) const override {
    return problem_.path.features(problem_.matmul, tiling_, m);
  }

  KernelSource Source() const override {
    const Matmul& matmul = problem_.matmul;
    const absl::string_view space = problem_.path.space;
    const MatmulProblem::Policies policies = problem_.PoliciesFor(tiling_);
    SourceWriter writer(policies.header);
    WriteSizes(writer);
    problem_.path.write_config(matmul, tiling_, writer);
    writer.Type("Arguments", policies.arguments);
    writer.Type("Scheduler", policies.scheduler + "<Config>");
    writer.Type("Loader", absl::StrCat("gemm::", space, "::Loader<Config>"));
    writer.Type("MainLoop", policies.main_loop + "<Config>");
    writer.Type("Epilogue", policies.epilogue + "<Config>");
    writer.Entry(absl::StrCat("kiln_", matmul.loop.name, "_gemm_n", matmul.n, "_k", matmul.k, "_",
                              tiling_.TileName()),
                 space, tiling_.Threads(), tiling_.blocks_per_sm);
    const int unrolled = tiling_.tile_m * tiling_.tile_n / 128;
    return writer.Finish(absl::StrCat(problem_.Describe(), " ", CubinName()), unrolled);
  }

  void WriteRecipe(RecipeBuilder& builder) const override {
    problem_.path.add_launch(problem_.matmul, tiling_, problem_.DeclareMatrices(builder), builder);
  }

 private:
  void WriteSizes(SourceWriter& writer) const {
    constexpr std::array kGroups = {"None", "Index", "PrefixSum", "Counts", "Sizes", "Offsets"};
    const Matmul& matmul = problem_.matmul;
    writer.Member(absl::StrCat("static constexpr auto kGroups = gemm::Groups::k",
                               kGroups.at(static_cast<size_t>(matmul.grouping)), ";"));
    writer.Number("kN", matmul.n);
    writer.Number("kK", matmul.k);
    writer.Number("kABytes", matmul.loop.a_bytes);
    writer.Number("kBBytes", matmul.loop.b_bytes);
    writer.Flag("kHasScales", matmul.loop.has_scales);
    writer.Flag("kAKMajor", matmul.a_k_major);
    writer.Flag("kBKMajor", matmul.b_k_major);
    writer.Flag("kFp32Output", matmul.fp32_output);
    writer.Flag("kAccumulate", matmul.accumulate);
    writer.Number("kTileM", tiling_.tile_m);
    writer.Number("kTileN", tiling_.tile_n);
    writer.Number("kTileK", tiling_.tile_k);
    writer.Number("kStages", tiling_.stages);
    writer.Number("kSharedBytes", tiling_.shared_bytes);
    writer.Number("kClusterM", tiling_.cluster_m);
    writer.Number("kClusterN", tiling_.cluster_n);
    writer.Flag("kSwap", tiling_.swap);
    writer.Flag("kSplitsK", tiling_.max_split > 1);
  }

  const MatmulProblem& problem_;
  const Tiling tiling_;
};

}  // namespace

v1::CostModel FittedOnH100(const Path& path, const MainLoop& loop,
                           std::span<const double> coefficients) {
  v1::CostModel model;
  model.set_name(absl::StrCat(path.name, "-", loop.name));
  for (const char* name : path.feature_names) model.add_feature_names(name);
  model.mutable_coefficients()->Add(coefficients.begin(), coefficients.end());
  model.set_gpu_model("NVIDIA H100 80GB HBM3");
  return model;
}

MatmulProblem::MatmulProblem(Request request, Matmul matmul)
    : Problem(std::move(request)),
      matmul(Sized(matmul, this->request)),
      path(PathFor(this->request)) {}

std::string MatmulProblem::Describe() const {
  const v1::RequestKey& key = request.key;
  return absl::StrCat(key.op(), matmul.IsDense() ? "" : "(" + key.group_layout() + ")", " ",
                      key.dtype(), " ", key.layout(), " n=", matmul.n, " k=", matmul.k,
                      matmul.fp32_output && !matmul.has_partial_sums ? " to fp32" : "",
                      matmul.accumulate ? " +c" : "");
}

std::vector<std::unique_ptr<Candidate>> MatmulProblem::Candidates() const {
  std::vector<std::unique_ptr<Candidate>> candidates;
  for (const Tiling& tiling : Tilings()) {
    candidates.push_back(std::make_unique<TiledCandidate>(*this, tiling));
  }
  return candidates;
}

std::string MatmulProblem::CostModelName() const {
  return absl::StrCat(path.name, "-", matmul.loop.name);
}

}  // namespace kiln::kernels::gemm
