// The Config of the Hopper kernel.
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "kernels/families/gemm/sm90/sm90.h"

namespace kiln::kernels::gemm::sm90 {
namespace {

// This mirrors kernels/device/pipeline/operand_tile.cuh.
constexpr int kStepsPerSmemRow = 4;

constexpr absl::string_view kMma = R"(
  KILN_DEVICE static void $4(float (&d)[$0], const auto& left, const auto& right) {
    asm volatile($1
                 : $2
                 : $3);
  })";

// Holds the operands of an asm statement, numbered as they are added. Outputs come first.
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

// Config::AddStep adds left * right^T over 32 bytes of K to d. Where each k-block has its own
// scales, Config::MultiplyKBlock sets d to the product over all of it. That is one statement,
// because the compiler's time grows with each copy of d's operands.
std::string MmaFunction(const Matmul& matmul, const Tiling& c) {
  AsmOperands operands;
  const std::string d = operands.Add(R"("+f"(d[$0]))", c.mma_n / 2);
  const std::string outputs = operands.TakeList();

  std::vector<std::string> lines;
  const auto emit = [&](const std::string& left, const std::string& right, bool adds,
                        absl::string_view transposes = "") {
    lines.push_back(absl::Substitute(
        R"("wgmma.mma_async.sync.aligned.m64n$0$1 {$2}, $3, $4, $5, 1, 1$6;")", c.mma_n,
        matmul.loop.wgmma_form, d, left, right, adds ? 1 : 0, transposes));
  };
  if (matmul.loop.has_scales) {
    for (int step = 0; step < kStepsPerSmemRow; ++step) {
      const std::string left = operands.Add(absl::StrCat("\"l\"(left.Step(", step, "))"));
      const std::string right = operands.Add(absl::StrCat("\"l\"(right.Step(", step, "))"));
      emit(left, right, /*adds=*/step > 0);
    }
  } else if (!matmul.loop.left_in_registers) {
    const bool left_k_major = c.swap ? matmul.b_k_major : matmul.a_k_major;
    const bool right_k_major = c.swap ? matmul.a_k_major : matmul.b_k_major;
    const std::string left = operands.Add(R"("l"(left))");
    emit(left, operands.Add(R"("l"(right))"), /*adds=*/true,
         absl::StrCat(left_k_major ? ", 0" : ", 1", right_k_major ? ", 0" : ", 1"));
  } else {
    const std::string left = absl::StrCat("{", operands.Add(R"("r"(left[$0]))", 4), "}");
    emit(left, operands.Add(R"("l"(right))"), /*adds=*/true);
  }
  return absl::Substitute(kMma, c.mma_n / 2, absl::StrJoin(lines, "\n                 "), outputs,
                          operands.TakeList(),
                          matmul.loop.has_scales ? "MultiplyKBlock" : "AddStep");
}

}  // namespace

void WriteConfig(const Matmul& matmul, const Tiling& tiling, SourceWriter& writer) {
  writer.Number("kTensorMaps", tiling.store_passes > 0 ? 3 : 2);
  writer.Number("kWarpgroups", tiling.warpgroups);
  writer.Number("kConsumerRegisters", ConsumerRegisters(matmul, tiling));
  writer.Number("kMmaN", tiling.mma_n);
  writer.Flag("kTwoProducts", tiling.two_products);
  writer.Flag("kShiftsRows", ShiftsRows(matmul));
  writer.Flag("kShiftsColumns", ShiftsColumns(matmul, tiling));
  writer.Flag("kAInHalves", LoadsAInHalves(matmul, tiling));
  writer.Number("kStorePasses", tiling.store_passes);
  writer.Member(MmaFunction(matmul, tiling));
}

}  // namespace kiln::kernels::gemm::sm90
