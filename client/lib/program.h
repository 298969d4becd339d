#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "client/lib/status.h"
#include "kiln/v1/recipe.pb-c.h"

namespace kiln::client {

using Operands = std::span<const kiln_tensor* const>;

template <typename... Pieces>
Status NeedsNewerClient(const Pieces&... what) {
  return Error(KILN_UNSUPPORTED, "the recipe needs ", what...,
               ", which libkiln " KILN_VERSION " lacks: upgrade it");
}

// These are what a launch gives a program.
struct Inputs {
  Operands operands;
  std::span<const int64_t> scalars;
  bool constant_weights = false;
};

// A program is a recipe's expressions, arranged to run fast: constants are folded, and the rest is
// sorted into batches of one operator, so that a launch spends its time on arithmetic and not on
// dispatch.
class Program {
 public:
  static constexpr size_t kMaxExpressions = 2048;

  using Slot = uint16_t;
  using Values = std::array<int64_t, kMaxExpressions>;

  Status Compile(std::span<Kiln__V1__Expression* const> expressions, size_t operand_count,
                 size_t scalar_count);

  // Finds where Run leaves an expression's value.
  Status FindSlot(uint32_t expression, Slot& slot) const;
  Status FindSlots(std::span<const uint32_t> expressions, Slot* slots) const;

  // The inputs must be as many as Compile was told, and the operands of valid rank.
  void Run(const Inputs& inputs, Values& values) const;

 private:
  using Operator = Kiln__V1__Expression__Operator;

  struct Step {
    Slot x, y, z;
  };
  struct Batch {
    Operator op;
    size_t size;
  };

  static void RunBatch(Operator op, std::span<const Step> steps, const Inputs& inputs,
                       const int64_t* values, int64_t* results);

  // The constants fill the first slots, and each step fills the next one.
  std::vector<int64_t> constants_;
  std::vector<Step> steps_;
  std::vector<Batch> batches_;
  std::vector<Slot> slots_;  // By expression.
};

}  // namespace kiln::client
