#include "kernels/core/recipe_builder.h"

#include <algorithm>
#include <utility>

#include "kernels/core/request.h"
#include "kernels/core/tensor.h"

namespace kiln::kernels {
namespace {

using v1::Expression;

int64_t Fold(Expression::Operator op, int64_t x, int64_t y) {
  switch (op) {
    case Expression::ADD:
      return x + y;
    case Expression::SUBTRACT:
      return x - y;
    case Expression::MULTIPLY:
      return x * y;
    case Expression::DIVIDE:
      return y > 0 ? x / y : 0;
    case Expression::MIN:
      return std::min(x, y);
    case Expression::MAX:
      return std::max(x, y);
    case Expression::BIT_AND:
      return x & y;
    case Expression::BIT_OR:
      return x | y;
    case Expression::EQUAL:
      return x == y ? 1 : 0;
    default:
      return x < y ? 1 : 0;
  }
}

}  // namespace

Value Value::Apply(Expression::Operator op, Value x, Value y, Value z) {
  const auto is = [](Value value, int64_t constant) {
    return value.builder_ == nullptr && value.constant_ == constant;
  };
  const bool selects = op == Expression::SELECT;
  if (selects && x.builder_ == nullptr) return x.constant_ != 0 ? y : z;
  if (x.builder_ == nullptr && y.builder_ == nullptr) return Fold(op, x.constant_, y.constant_);
  if ((op == Expression::MULTIPLY || op == Expression::DIVIDE) && is(y, 1)) return x;
  if ((op == Expression::ADD || op == Expression::BIT_OR) && is(y, 0)) return x;

  RecipeBuilder& builder = *(x.builder_ != nullptr ? x : y).builder_;
  const uint32_t first = builder.IndexOf(x);
  const uint32_t second = builder.IndexOf(y);
  return builder.Record(op, first, second, selects ? builder.IndexOf(z) : 0);
}

int RecipeBuilder::AddOperand(v1::Operand operand) {
  *signature_.add_operands() = std::move(operand);
  return signature_.operands_size() - 1;
}

Value RecipeBuilder::AddScalar(const std::string& name, v1::ElementType type) {
  v1::Scalar& scalar = *signature_.add_scalars();
  scalar.set_name(name);
  scalar.set_type(type);
  return Record(Expression::SCALAR, signature_.scalars_size() - 1);
}

Value RecipeBuilder::PlanOver(int operand, int axis) {
  signature_.set_m_operand(operand);
  signature_.set_m_axis(axis);
  m_ = Extent(operand, axis);
  Require(Less(m_, kMaxM + 1),
          signature_.operands(operand).name() + " must have at most {} rows, not {}", {kMaxM, m_});
  return m_;
}

Value RecipeBuilder::Workspace(int64_t bytes, int64_t bytes_per_m) {
  signature_.set_workspace_bytes(bytes);
  signature_.set_workspace_bytes_per_m(bytes_per_m);
  const Tensor workspace(*this, "workspace", v1::ELEMENT_TYPE_UINT8, 1);
  const Value needed = m_ * bytes_per_m + bytes;
  Require(Less(needed - 1, workspace.Extent(0)), "workspace must hold {} bytes, not {}",
          {needed, workspace.Extent(0)});
  return workspace.Written().Packed({workspace.Extent(0)}, /*alignment=*/16);
}

void RecipeBuilder::Require(Value holds, const std::string& message,
                            const std::vector<Value>& shown) {
  v1::Precondition& precondition = *recipe_.add_preconditions();
  precondition.set_holds(IndexOf(holds));
  precondition.set_message(message);
  for (const Value& value : shown) precondition.add_shown(IndexOf(value));
}

void RecipeBuilder::AddTensorMap(const TensorMap& map) {
  v1::TensorMap& out = *parameters_.Add()->mutable_tensor_map();
  out.set_type(map.type);
  out.set_address(IndexOf(map.address));
  for (const Value& extent : map.extents) out.add_extents(IndexOf(extent));
  for (const Value& stride : map.stride_bytes) out.add_stride_bytes(IndexOf(stride));
  for (const int extent : map.box) out.add_box(extent);
  out.set_swizzle_bytes(map.swizzle_bytes);
  out.set_l2_promotion_bytes(map.l2_promotion_bytes);
  out.set_round_to_tf32(map.round_to_tf32);
}

void RecipeBuilder::AddLaunch(const Launch& launch) {
  v1::Recipe& out = last_launch_ == nullptr ? recipe_ : *last_launch_->mutable_then();
  last_launch_ = &out;
  out.set_grid_blocks(IndexOf(launch.grid_blocks));
  out.set_cluster_blocks(IndexOf(launch.cluster_blocks));
  out.set_block_threads(launch.block_threads);
  out.set_shared_memory_bytes(launch.shared_bytes);
  out.set_supports_pdl(launch.supports_pdl);
  out.set_entry(launch.entry);
  out.mutable_parameters()->Swap(&parameters_);
}

v1::Recipe RecipeBuilder::Finish() && {
  *recipe_.mutable_operands() = signature_.operands();
  *recipe_.mutable_scalars() = signature_.scalars();
  if (recipe_.has_then()) recipe_.add_required_features("several-launches");
  return std::move(recipe_);
}

Value RecipeBuilder::Record(Expression::Operator op, uint32_t x, uint32_t y, uint32_t z,
                            int64_t constant) {
  const auto [step, added] = steps_.try_emplace({op, x, y, z, constant}, steps_.size());
  if (added) {
    Expression& expression = *recipe_.add_expressions();
    expression.set_op(op);
    expression.set_x(x);
    expression.set_y(y);
    expression.set_z(z);
    expression.set_constant(constant);
  }
  return {this, step->second};
}

uint32_t RecipeBuilder::IndexOf(Value value) {
  if (value.builder_ != nullptr) return value.index_;
  return Record(Expression::CONSTANT, 0, 0, 0, value.constant_).index_;
}

}  // namespace kiln::kernels
