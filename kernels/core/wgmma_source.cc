#include "kernels/core/wgmma_source.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace kiln::kernels {
namespace {

// Builds one asm statement of wgmma instructions that share their accumulators.
class WgmmaStatement {
 public:
  WgmmaStatement(int n, absl::string_view form)
      : n_(n),
        form_(form),
        d_(Operands(R"("+f"(d[$0]))", n / 2)),
        outputs_(std::exchange(operands_, {})) {}

  // Adds `pattern` for each number below `count` as its $0, and returns names such as "%4, %5".
  std::string Operands(absl::string_view pattern, int count = 1) {
    std::vector<std::string> names;
    for (int i = 0; i < count; ++i) {
      names.push_back(absl::StrCat("%", next_operand_++));
      operands_.push_back(absl::Substitute(pattern, i));
    }
    return absl::StrJoin(names, ", ");
  }

  void Instruction(const std::string& left, const std::string& right, bool adds,
                   absl::string_view transposes = "") {
    instructions_.push_back(
        absl::Substitute(R"("wgmma.mma_async.sync.aligned.m64n$0$1 {$2}, $3, $4, $5, 1, 1$6;")", n_,
                         form_, d_, left, right, adds ? 1 : 0, transposes));
  }

  std::string Function(absl::string_view name) const {
    return absl::Substitute(R"(
  KILN_DEVICE static void $0(float (&d)[$1], const auto& left, const auto& right) {
    asm volatile($2
                 : $3
                 : $4);
  })",
                            name, n_ / 2, absl::StrJoin(instructions_, "\n                 "),
                            absl::StrJoin(outputs_, ", "), absl::StrJoin(operands_, ", "));
  }

 private:
  const int n_;
  const absl::string_view form_;
  int next_operand_ = 0;
  std::vector<std::string> operands_;
  const std::string d_;
  const std::vector<std::string> outputs_;
  std::vector<std::string> instructions_;
};

}  // namespace

std::string WgmmaMultiply(int n, absl::string_view form, int steps) {
  WgmmaStatement statement(n, form);
  for (int step = 0; step < steps; ++step) {
    const std::string left = statement.Operands(absl::StrCat("\"l\"(left.Step(", step, "))"));
    const std::string right = statement.Operands(absl::StrCat("\"l\"(right.Step(", step, "))"));
    statement.Instruction(left, right, /*adds=*/step > 0);
  }
  return statement.Function("Multiply");
}

std::string WgmmaAddStep(int n, absl::string_view form, bool left_in_registers,
                         absl::string_view transposes) {
  WgmmaStatement statement(n, form);
  const std::string left = left_in_registers ? "{" + statement.Operands(R"("r"(left[$0]))", 4) + "}"
                                             : statement.Operands(R"("l"(left))");
  statement.Instruction(left, statement.Operands(R"("l"(right))"), /*adds=*/true, transposes);
  return statement.Function("AddStep");
}

}  // namespace kiln::kernels
