// The Config of the Hopper kernel.
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "kernels/core/source_writer.h"
#include "kernels/families/gemm/sm90/path.h"

namespace kiln::kernels::wgmma {
namespace {

// Mirrors kernels/device/ptx/wgmma.cuh.
constexpr int kStepsPerLine = 4;

constexpr absl::string_view kMma = R"(
  KILN_DEVICE static void $4(float (&d)[$0], const auto& left, const auto& right) {
    asm volatile($1
                 : $2
                 : $3);
  })";

// The operands of an asm statement, numbered as they are added. Outputs come first.
class AsmOperands {
 public:
  // Returns the names, such as "%4, %5", of `pattern` with each number below `count` as its $0.
  std::string Add(absl::string_view pattern, int count = 1) {
    std::vector<std::string> names;
    for (int i = 0; i < count; ++i) {
      names.push_back(absl::StrCat("%", next_++));
      list_.push_back(absl::Substitute(pattern, i));
    }
    return absl::StrJoin(names, ", ");
  }

  std::string TakeList() { return absl::StrJoin(std::exchange(list_, {}), ", "); }

 private:
  int next_ = 0;
  std::vector<std::string> list_;
};

// For BF16 and TF32, Config::AddStep adds left * right^T over 32 bytes of K to d. For FP8,
// Config::MultiplyLine sets d to the product over a whole line. That is one statement, because the
// compiler's time grows with each copy of d's operands.
std::string MmaFunction(const Problem& problem, const Candidate& c) {
  AsmOperands operands;
  const std::string d = operands.Add(R"("+f"(d[$0]))", c.mma_n / 2);
  const std::string outputs = operands.TakeList();

  std::vector<std::string> lines;
  const auto emit = [&](absl::string_view form, const std::string& left, const std::string& right,
                        bool adds, absl::string_view transposes = "") {
    lines.push_back(
        absl::Substitute(R"("wgmma.mma_async.sync.aligned.m64n$0$1 {$2}, $3, $4, $5, 1, 1$6;")",
                         c.mma_n, form, d, left, right, adds ? 1 : 0, transposes));
  };
  if (problem.dtype == Dtype::kFp8) {
    for (int step = 0; step < kStepsPerLine; ++step) {
      const std::string left = operands.Add(absl::StrCat("\"l\"(left.Step(", step, "))"));
      const std::string right = operands.Add(absl::StrCat("\"l\"(right.Step(", step, "))"));
      emit("k32.f32.e4m3.e4m3", left, right, /*adds=*/step > 0);
    }
  } else if (problem.dtype == Dtype::kBf16) {
    const bool left_k_major = c.swap ? problem.b_k_major : problem.a_k_major;
    const bool right_k_major = c.swap ? problem.a_k_major : problem.b_k_major;
    const std::string left = operands.Add(R"("l"(left))");
    emit("k16.f32.bf16.bf16", left, operands.Add(R"("l"(right))"), /*adds=*/true,
         absl::StrCat(left_k_major ? ", 0" : ", 1", right_k_major ? ", 0" : ", 1"));
  } else {
    const std::string left = absl::StrCat("{", operands.Add(R"("r"(left[$0]))", 4), "}");
    emit("k8.f32.tf32.tf32", left, operands.Add(R"("l"(right))"), /*adds=*/true);
  }
  return absl::Substitute(kMma, c.mma_n / 2, absl::StrJoin(lines, "\n                 "), outputs,
                          operands.TakeList(),
                          problem.dtype == Dtype::kFp8 ? "MultiplyLine" : "AddStep");
}

}  // namespace

KernelSource Source(const Problem& problem, const Candidate& candidate) {
  SourceWriter writer(problem, candidate);
  writer.Number("kWarpgroups", candidate.warpgroups);
  writer.Number("kConsumerRegisters", ConsumerRegisters(problem, candidate));
  writer.Number("kMmaN", candidate.mma_n);
  writer.Flag("kTwoProducts", candidate.two_products);
  writer.Flag("kShiftsRows", ShiftsRows(problem));
  writer.Flag("kShiftsColumns", ShiftsColumns(problem, candidate));
  writer.Flag("kAInHalves", LoadsAInHalves(problem, candidate));
  writer.Number("kStorePasses", candidate.store_passes);
  writer.Member(MmaFunction(problem, candidate));
  return writer.Finish("kernels/device/pipeline/sm90.cuh", "kiln::hopper", BlockThreads(candidate));
}

}  // namespace kiln::kernels::wgmma
