#pragma once

#include <string>
#include <vector>

#include "kernels/core/recipe_builder.h"

namespace kiln::kernels {

// An operand as the device sees it: a batch of matrices, with strides in bytes. The stride of an
// axis with one entry is 0, whatever the caller passed.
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

  // With `optional_batch` the caller may leave out the first of the `rank` axes.
  Tensor(RecipeBuilder& builder, std::string name, v1::ElementType type, int rank,
         bool optional_batch = false);

  Value Extent(int axis) const { return builder_.Extent(operand_, axis); }

  // Each of these requires `shape`, outermost axis first.

  // Any strides.
  View Strided(const std::vector<Value>& shape) const;
  // A matrix that moves 16 bytes at a time.
  View Aligned(const std::vector<Value>& shape, Contiguous contiguous = Contiguous::kColumns) const;
  // Aligned, with rows that do not overlap.
  View Output(const std::vector<Value>& shape) const;
  // Any strides but 0.
  View StridedOutput(const std::vector<Value>& shape) const;
  // A vector without gaps.
  Value Packed(Value length) const;

 private:
  View Shaped(const std::vector<Value>& shape, int alignment) const;
  void RequireDistinct(Value extent, Value stride) const;

  RecipeBuilder& builder_;
  const std::string name_;
  const v1::ElementType type_;
  const int operand_;
};

}  // namespace kiln::kernels
