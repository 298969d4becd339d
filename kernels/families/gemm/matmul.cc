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
  matmul.n = request.Integer("n");
  matmul.k = request.Integer("k");
  return ForTarget(matmul, request);
}

const Path& PathFor(const Request& request) {
  // TMA cannot describe a matrix with no columns.
  const bool hopper = request.arch->capability == 90 && request.Integer("k") > 0;
  return hopper && !absl::StartsWith(request.key.force_tile(), Sm80Path().name) ? Sm90Path()
                                                                                : Sm80Path();
}

void WriteSizes(const Matmul& matmul, const Tiling& tiling, SourceWriter& writer) {
  constexpr std::array kGroups = {"None", "Index", "PrefixSum", "Counts", "Sizes", "Offsets"};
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
  writer.Number("kTileM", tiling.tile_m);
  writer.Number("kTileN", tiling.tile_n);
  writer.Number("kTileK", tiling.tile_k);
  writer.Number("kScaleSpan", tiling.ScaleSpan());
  writer.Number("kStages", tiling.stages);
  writer.Number("kSharedBytes", tiling.shared_bytes);
  writer.Number("kClusterM", tiling.cluster_m);
  writer.Number("kClusterN", tiling.cluster_n);
  writer.Flag("kSwap", tiling.swap);
  writer.Flag("kSplitsK", tiling.max_split > 1);
}

class TiledCandidate : public Candidate {
 public:
  TiledCandidate(const MatmulProblem& problem, Tiling tiling)
      : problem_(problem), tiling_(tiling) {}

  std::string Name() const override { return tiling_.Name(); }
  std::string CubinName() const override { return tiling_.CubinName(); }

  std::vector<double> Cost(int64_t m) const override {
    return problem_.path.features(problem_.matmul, tiling_, m);
  }

  KernelSource Source() const override {
    const Matmul& matmul = problem_.matmul;
    const MatmulProblem::Policies policies = problem_.PoliciesFor(tiling_);
    const std::string entry = absl::StrCat("kiln_", matmul.loop.name, "_gemm_n", matmul.n, "_k",
                                           matmul.k, "_", tiling_.TileName());
    SourceWriter writer(policies.header);
    WriteKernel(matmul, problem_.path, tiling_, policies, entry, writer);
    return writer.Finish(absl::StrCat(problem_.Describe(), " ", CubinName()), tiling_.Effort());
  }

  void WriteRecipe(RecipeBuilder& builder) const override {
    problem_.path.add_launch(problem_.matmul, tiling_, problem_.DeclareMatrices(builder), builder);
  }

 private:
  const MatmulProblem& problem_;
  const Tiling tiling_;
};

}  // namespace

absl::Status RequireFp8(const Arch& arch) {
  constexpr int kFirstFp8Capability = 89;
  if (arch.capability >= kFirstFp8Capability) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("arch ", arch.name, " has no fp8 tensor cores: use bf16, or sm_89 or later"));
}

Matmul ForTarget(Matmul matmul, const Request& request) {
  matmul.arch = request.arch;
  matmul.sm_count = request.key.sm_count();
  matmul.batch_invariant = request.key.batch_invariant();
  return matmul;
}

std::string CostModelName(const Path& path, const MainLoop& loop) {
  return absl::StrCat(path.name, "-", loop.name);
}

v1::CostModel FittedOnH100(const Path& path, const MainLoop& loop,
                           std::span<const double> coefficients) {
  v1::CostModel model;
  model.set_name(CostModelName(path, loop));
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

std::vector<Tiling> MatmulProblem::Tilings() const { return path.tilings(matmul); }

MatmulProblem::Policies MatmulProblem::PoliciesFor(const Tiling& tiling) const {
  return PoliciesOfGemm(matmul, path, tiling);
}

std::string MatmulProblem::CostModelName() const { return gemm::CostModelName(path, matmul.loop); }

MatmulProblem::Policies PoliciesOfGemm(const Matmul& matmul, const Path& path,
                                       const Tiling& tiling) {
  const bool indexed = matmul.grouping == Groups::kIndex;
  return {.header = absl::StrCat("kernels/families/gemm/", path.space, "/kernel.cuh"),
          .arguments = "gemm::Arguments",
          .scheduler = absl::StrCat("gemm::",
                                    matmul.IsDense() ? "Dense"
                                    : indexed        ? "Index"
                                                     : "List",
                                    "Scheduler"),
          .main_loop = absl::StrCat("gemm::", path.space,
                                    matmul.loop.has_scales ? "::Fp8Loop" : "::Bf16Loop"),
          .epilogue = tiling.store_passes > 0 ? "gemm::sm90::StagedEpilogue" : "gemm::Epilogue"};
}

void WriteKernel(const Matmul& matmul, const Path& path, const Tiling& tiling,
                 const MatmulProblem::Policies& policies, absl::string_view entry,
                 SourceWriter& writer) {
  WriteSizes(matmul, tiling, writer);
  path.write_config(matmul, tiling, writer);
  writer.Type("Arguments", policies.arguments);
  writer.Type("Scheduler", policies.scheduler + "<Config>");
  writer.Type("Loader", tiling.OnSm90()
                            ? absl::StrCat("gemm::sm90::Loader<Config, ", policies.boxes_of_b, ">")
                            : "gemm::sm80::Loader<Config>");
  writer.Type("MainLoop", policies.main_loop + "<Config>");
  writer.Type("Epilogue", policies.epilogue + "<Config>");
  writer.Entry(entry, path.space, tiling.Threads(), tiling.blocks_per_sm);
}

}  // namespace kiln::kernels::gemm
