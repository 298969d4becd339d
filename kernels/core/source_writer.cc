#include "kernels/core/source_writer.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace kiln::kernels {
namespace {

// In the order of Dtype and of GroupLayout.
constexpr std::array kInputNames = {"Fp8", "Bf16", "Tf32"};
constexpr std::array kGroupsNames = {"None", "Index", "PrefixSum", "Counts", "Sizes", "Offsets"};

const char* InputName(const Problem& problem) {
  return kInputNames.at(static_cast<size_t>(problem.dtype));
}

constexpr absl::string_view kBody = R"(
namespace kiln {
struct Config {
$0};
}  // namespace kiln

extern "C" __global__ void __launch_bounds__($1, $2)
$3(const __grid_constant__ $4::Parameters<kiln::Config> parameters) {
  $4::Gemm(parameters);
}
)";

}  // namespace

SourceWriter::SourceWriter(const Problem& problem, const Candidate& candidate)
    : problem_(problem), candidate_(candidate) {
  Member(absl::StrCat("static constexpr Input kInput = Input::k", InputName(problem), ";"));
  Member(absl::StrCat("static constexpr Groups kGroups = Groups::k",
                      kGroupsNames.at(static_cast<size_t>(problem.group_layout)), ";"));
  Number("kN", problem.n);
  Number("kK", problem.k);
  Flag("kAKMajor", problem.a_k_major);
  Flag("kBKMajor", problem.b_k_major);
  Flag("kFp32Output", problem.out_dtype == Dtype::kFp32);
  Flag("kAccumulate", problem.accumulate);
  Number("kTileM", candidate.tile_m);
  Number("kTileN", candidate.tile_n);
  Number("kTileK", candidate.tile_k);
  Number("kStages", candidate.stages);
  Number("kSharedBytes", candidate.shared_bytes);
  Number("kClusterM", candidate.cluster_m);
  Number("kClusterN", candidate.cluster_n);
  Flag("kSwap", candidate.swap);
  Flag("kSplitsK", candidate.max_split > 1);
}

void SourceWriter::Number(absl::string_view name, int64_t value) {
  Member(absl::StrCat("static constexpr int ", name, " = ", value, ";"));
}

void SourceWriter::Flag(absl::string_view name, bool value) {
  Member(absl::StrCat("static constexpr bool ", name, value ? " = true;" : " = false;"));
}

void SourceWriter::Member(absl::string_view text) { absl::StrAppend(&members_, "  ", text, "\n"); }

KernelSource SourceWriter::Finish(absl::string_view header, absl::string_view space,
                                  int threads) const {
  Candidate compiled = candidate_;
  compiled.max_split = 1;
  KernelSource source;
  source.effort = compiled.tile_m * compiled.tile_n / 128;  // The tile is unrolled.
  source.label =
      absl::StrCat(Describe(problem_), " ", compiled.Name(), candidate_.max_split > 1 ? "-k" : "");
  // Profilers show this name.
  source.entry = absl::StrCat("kiln_", absl::AsciiStrToLower(InputName(problem_)), "_gemm_n",
                              problem_.n, "_k", problem_.k, "_", candidate_.TileName());
  source.prefix = absl::StrCat("#include \"", header, "\"\n");
  source.body =
      absl::Substitute(kBody, members_, threads, candidate_.blocks_per_sm, source.entry, space);
  return source;
}

}  // namespace kiln::kernels
