#pragma once

#include <string>
#include <vector>

#include "kernels/core/recipe_builder.h"

namespace kiln::kernels {

// A view is an operand as the device sees it: a batch of matrices, with strides in bytes. The
// stride of an axis with one entry is 0, whatever the caller passed.
struct View {
  v1::ElementType type = v1::ELEMENT_TYPE_UNSPECIFIED;
  Value address;
  Value batches = 1, rows, columns;
  Value batch_stride, row_stride, column_stride;
};

// Declares an operand and states its rules. Every variant of a problem has the same rules, so
// whether a call is valid never depends on its M.
class Tensor {
 public:
  enum class Contiguous { kColumns, kRows };

  // The caller may leave out the first of the axes, or the whole operand, whose address is then 0.
  enum class Omit { kNothing, kFirstAxis, kOperand };

  Tensor(RecipeBuilder& builder, std::string name, v1::ElementType type, int rank,
         Omit omit = Omit::kNothing);

  // Axes count from the last.
  Value Extent(int axis) const { return builder_.Extent(operand_, axis); }
  Value StrideBytes(int axis) const;
  // Makes this extent the M that a plan is over.
  Value PlanOver(int axis) const { return builder_.PlanOver(operand_, axis); }
  // Says that the kernel writes the operand. The two Output forms do so themselves.
  const Tensor& Written() const;

  // Each of these requires `shape`, outermost axis first. A view shows the last three axes.

  // This allows any strides.
  View Strided(const std::vector<Value>& shape) const;
  // This is a matrix that can move 16 bytes at a time.
  View Aligned(const std::vector<Value>& shape, Contiguous contiguous = Contiguous::kColumns) const;
  // This is Aligned, with rows that do not overlap.
  View Output(const std::vector<Value>& shape) const;
  // This allows any strides but 0.
  View StridedOutput(const std::vector<Value>& shape) const;
  // This is row-major with no gaps, and returns the address.
  Value Packed(const std::vector<Value>& shape, int alignment = 1) const;

 private:
  View Shaped(const std::vector<Value>& shape, int alignment) const;
  // An operand that is left out breaks no rule.
  void Require(Value holds, const std::string& message, const std::vector<Value>& shown = {}) const;
  void RequireDistinct(Value extent, Value stride) const;

  RecipeBuilder& builder_;
  const std::string name_;
  const v1::ElementType type_;
  const int operand_;
  const Value is_absent_;
};

}  // namespace kiln::kernels
