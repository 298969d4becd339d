#include "kernels/core/tensor.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace kiln::kernels {
namespace {

// TMA and cp.async both need this.
constexpr int kCopyAlignment = 16;
// TMA's strides have 40 bits.
constexpr int64_t kValidStrideBits = ((int64_t{1} << 40) - 1) & -kCopyAlignment;

int ElementBytes(v1::ElementType type) {
  if (type == v1::ELEMENT_TYPE_FP8_E4M3 || type == v1::ELEMENT_TYPE_UINT8) return 1;
  if (type == v1::ELEMENT_TYPE_BF16) return 2;
  return type == v1::ELEMENT_TYPE_INT64 ? 8 : 4;
}

Value IsEmpty(const View& view) { return Equal(Min(view.rows, view.columns), 0); }

v1::Operand Declaration(const std::string& name, v1::ElementType type, int rank,
                        Tensor::Omit omit) {
  v1::Operand operand;
  operand.set_name(name);
  operand.set_type(type);
  operand.set_min_rank(omit == Tensor::Omit::kFirstAxis ? rank - 1 : rank);
  operand.set_max_rank(rank);
  operand.set_optional(omit == Tensor::Omit::kOperand);
  return operand;
}

}  // namespace

Tensor::Tensor(RecipeBuilder& builder, std::string name, v1::ElementType type, int rank, Omit omit)
    : builder_(builder),
      name_(std::move(name)),
      type_(type),
      operand_(builder.AddOperand(Declaration(name_, type, rank, omit))),
      is_absent_(omit == Omit::kOperand ? Equal(builder.Address(operand_), 0) : 0) {}

Value Tensor::StrideBytes(int axis) const {
  return builder_.Stride(operand_, axis) * ElementBytes(type_);
}

const Tensor& Tensor::Written() const {
  builder_.MarkWritten(operand_);
  return *this;
}

void Tensor::Require(Value holds, const std::string& message,
                     const std::vector<Value>& shown) const {
  builder_.Require(holds | is_absent_, message, shown);
}

View Tensor::Shaped(const std::vector<Value>& shape, int alignment) const {
  const int rank = static_cast<int>(shape.size());
  std::array<Value, 4> extents = {1, 1, 1, 1};
  std::array<Value, 4> strides;
  std::vector<Value> shown = shape;
  Value difference = 0;
  for (int axis = rank - 1; axis >= 0; --axis) {
    extents[axis] = shape[rank - 1 - axis];
    strides[axis] = Select(Less(1, extents[axis]), StrideBytes(axis), 0);
    difference = (Extent(axis) - extents[axis]) | difference;
    shown.push_back(Extent(axis));
  }
  const std::string list = absl::StrJoin(std::vector<std::string>(rank, "{}"), ", ");
  Require(Equal(difference, 0),
          absl::StrCat(name_, " must have shape [", list, "], not [", list, "]"), shown);

  const View view{type_,      builder_.Address(operand_),
                  extents[2], extents[1],
                  extents[0], strides[2],
                  strides[1], strides[0]};
  const Value offset = view.address & (alignment - 1);
  Require(
      Equal(offset, 0),
      absl::StrCat(name_, " must start at a multiple of ", alignment, " bytes, not {} past one"),
      {offset});
  return view;
}

View Tensor::Strided(const std::vector<Value>& shape) const {
  return Shaped(shape, ElementBytes(type_));
}

View Tensor::Aligned(const std::vector<Value>& shape, Contiguous contiguous) const {
  View view = Shaped(shape, kCopyAlignment);
  const bool columns = contiguous == Contiguous::kColumns;
  const Value inner = builder_.Stride(operand_, columns ? 0 : 1);
  Require(Equal(inner, 1) | Less(columns ? view.columns : view.rows, 2) | IsEmpty(view),
          absl::StrCat(name_, " must be contiguous along its ", columns ? "last" : "second to last",
                       " axis, but its stride is {}"),
          {inner});
  (columns ? view.column_stride : view.row_stride) = ElementBytes(type_);

  const auto require_aligned = [&](Value stride, const char* between) {
    Require(Equal(stride & ~kValidStrideBits, 0) | IsEmpty(view),
            absl::StrCat("the stride between ", between, " of ", name_,
                         " must be a multiple of 16 bytes from 0 to 2^40, not {} bytes"),
            {stride});
  };
  require_aligned(columns ? view.row_stride : view.column_stride, columns ? "rows" : "columns");
  if (shape.size() > 2) require_aligned(view.batch_stride, "matrices");
  return view;
}

View Tensor::Output(const std::vector<Value>& shape) const {
  const View view = Written().Aligned(shape);
  const Value row_bytes = view.columns * ElementBytes(type_);
  Require(Less(row_bytes - 1, view.row_stride) | Less(view.rows, 2),
          absl::StrCat("the rows of ", name_,
                       " must not overlap, but they hold {} bytes and are {} apart"),
          {row_bytes, view.row_stride});
  if (shape.size() > 2) RequireDistinct(view.batches, view.batch_stride | IsEmpty(view));
  return view;
}

View Tensor::StridedOutput(const std::vector<Value>& shape) const {
  const View view = Written().Strided(shape);
  RequireDistinct(view.rows, view.row_stride | IsEmpty(view));
  RequireDistinct(view.columns, view.column_stride);
  return view;
}

void Tensor::RequireDistinct(Value extent, Value stride) const {
  Require(Less(extent, 2) | stride,
          absl::StrCat(name_, " is written, so no stride of it may be 0"));
}

Value Tensor::Packed(const std::vector<Value>& shape, int alignment) const {
  const View view = Shaped(shape, std::max(alignment, ElementBytes(type_)));
  Value packed = 1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Value stride = builder_.Stride(operand_, axis);
    Require(Equal(stride, packed) | Less(Extent(axis), 2) | Equal(packed, 0),
            absl::StrCat(name_, " must be contiguous, but its stride is {}"), {stride});
    if (axis + 1 < std::ssize(shape)) packed = Extent(axis) * packed;
  }
  return view.address;
}

}  // namespace kiln::kernels
