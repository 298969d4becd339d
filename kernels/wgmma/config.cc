// The Config of the Hopper kernel.
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "kernels/source.h"
#include "kernels/wgmma/wgmma_path.h"

namespace kiln::kernels::wgmma {
namespace {

constexpr absl::string_view kMma = R"(
  template <bool kAdd>
  KILN_DEVICE static void Mma(float (&d)[$0], $1, u64 right) {
    asm volatile("wgmma.mma_async.sync.aligned.$2 {$3}, $4;"
                 : $5
                 : $6, "l"(right), "n"(int{kAdd}));
  })";

// d = left * right^T, plus d if kAdd, over 32 bytes of K.
std::string MmaFunction(const Problem& problem, const Candidate& c) {
  const int sums = c.mma_n / 2;
  int operands = 0;
  const auto next = [&](int count) {
    std::vector<std::string> names(count);
    for (std::string& name : names) name = absl::StrCat("%", operands++);
    return absl::StrJoin(names, ", ");
  };
  const std::string destination = next(sums);
  std::vector<std::string> outputs(sums);
  for (int i = 0; i < sums; ++i) outputs[i] = absl::StrCat("\"+f\"(d[", i, "])");

  const bool in_registers = problem.dtype == Dtype::kTf32;
  std::string sources = in_registers ? absl::StrCat("{", next(4), "}") : next(1);
  absl::StrAppend(&sources, ", ", next(2), ", 1, 1");
  std::string form = absl::StrCat("m64n", c.mma_n);
  if (problem.dtype == Dtype::kBf16) {
    const bool left_k_major = c.swap ? problem.b_k_major : problem.a_k_major;
    const bool right_k_major = c.swap ? problem.a_k_major : problem.b_k_major;
    absl::StrAppend(&sources, left_k_major ? ", 0" : ", 1", right_k_major ? ", 0" : ", 1");
    form += "k16.f32.bf16.bf16";
  } else {
    form += problem.dtype == Dtype::kFp8 ? "k32.f32.e4m3.e4m3" : "k8.f32.tf32.tf32";
  }
  return absl::Substitute(
      kMma, sums, in_registers ? "const u32 (&left)[4]" : "u64 left", form, destination, sources,
      absl::StrJoin(outputs, ", "),
      in_registers ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))" : R"("l"(left))");
}

}  // namespace

KernelSource Source(const Problem& problem, const Candidate& candidate) {
  SourceWriter writer(problem, candidate);
  writer.Number("kWarpgroups", candidate.warpgroups);
  writer.Number("kConsumerRegisters", ConsumerRegisters(problem, candidate));
  writer.Number("kMmaN", candidate.mma_n);
  writer.Flag("kTwoProducts", candidate.two_products);
  writer.Number("kStorePasses", candidate.store_passes);
  writer.Member(MmaFunction(problem, candidate));
  return writer.Finish("kernels/wgmma/kernel.cuh", "kiln::hopper",
                       BlockThreads(problem, candidate));
}

}  // namespace kiln::kernels::wgmma
