#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "kiln/v1/family.pb.h"
#include "kiln/v1/recipe.pb.h"

namespace kiln::kernels {

constexpr int64_t CeilDiv(int64_t x, int64_t y) { return (x + y - 1) / y; }

class RecipeBuilder;

// A value is a number that the client computes at launch, or a constant. Arithmetic on it records
// steps in its recipe.
class Value {
 public:
  Value(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)

  // The value must have been computed from constants alone.
  int64_t constant() const { return constant_; }

  friend Value operator+(Value x, Value y) { return Apply(v1::Expression::ADD, x, y); }
  friend Value operator-(Value x, Value y) { return Apply(v1::Expression::SUBTRACT, x, y); }
  friend Value operator*(Value x, Value y) { return Apply(v1::Expression::MULTIPLY, x, y); }
  friend Value operator/(Value x, Value y) { return Apply(v1::Expression::DIVIDE, x, y); }
  friend Value operator&(Value x, Value y) { return Apply(v1::Expression::BIT_AND, x, y); }
  friend Value operator|(Value x, Value y) { return Apply(v1::Expression::BIT_OR, x, y); }
  friend Value Min(Value x, Value y) { return Apply(v1::Expression::MIN, x, y); }
  friend Value Max(Value x, Value y) { return Apply(v1::Expression::MAX, x, y); }
  friend Value Equal(Value x, Value y) { return Apply(v1::Expression::EQUAL, x, y); }
  friend Value Less(Value x, Value y) { return Apply(v1::Expression::LESS, x, y); }
  friend Value Select(Value condition, Value yes, Value no) {
    return Apply(v1::Expression::SELECT, condition, yes, no);
  }
  friend Value CeilDiv(Value x, Value y) { return (x + (y - 1)) / y; }

 private:
  friend class RecipeBuilder;
  Value(RecipeBuilder* builder, uint32_t index) : builder_(builder), index_(index) {}

  static Value Apply(v1::Expression::Operator op, Value x, Value y, Value z = 0);

  RecipeBuilder* builder_ = nullptr;  // Null for a constant.
  uint32_t index_ = 0;
  int64_t constant_ = 0;
};

// Writes a v1::Recipe. Every step costs time on each launch, so constants are folded and equal
// steps are shared.
class RecipeBuilder {
 public:
  struct TensorMap {
    v1::ElementType type;
    Value address;
    std::vector<Value> extents;
    std::vector<Value> stride_bytes;
    std::vector<int> box;
    int swizzle_bytes;
    int l2_promotion_bytes = 0;
    bool round_to_tf32 = false;
  };

  struct Launch {
    Value grid_blocks;
    Value cluster_blocks = 1;
    int block_threads;
    int shared_bytes = 0;
    bool supports_pdl = true;
    std::string entry;  // This defaults to the first kernel of the source.
  };

  // Returns the operand's number.
  int AddOperand(v1::Operand operand);
  void MarkWritten(int operand) { signature_.mutable_operands(operand)->set_written(true); }

  // These declare a number that the caller passes from the host. A float arrives as its bits.
  Value IntegerScalar(const std::string& name) { return AddScalar(name, v1::ELEMENT_TYPE_INT64); }
  Value FloatScalar(const std::string& name) { return AddScalar(name, v1::ELEMENT_TYPE_FP32); }

  // Makes this extent the M that a plan is over, and returns it.
  Value PlanOver(int operand, int axis);

  // Declares the caller's scratch memory as an operand, and returns its address, which is aligned
  // to 16 bytes. Call PlanOver first.
  Value Workspace(int64_t bytes, int64_t bytes_per_m);

  // Axes count from the last.
  Value Extent(int operand, int axis) { return Record(v1::Expression::EXTENT, operand, axis); }
  Value Stride(int operand, int axis) { return Record(v1::Expression::STRIDE, operand, axis); }
  Value Address(int operand) { return Record(v1::Expression::ADDRESS, operand); }
  Value ConstantWeights() { return Record(v1::Expression::CONSTANT_WEIGHTS); }

  // Each "{}" in `message` shows the next of `shown`.
  void Require(Value holds, const std::string& message, const std::vector<Value>& shown = {});

  // These append a field to the parameter of the next launch.
  void AddPointer(Value value) { parameters_.Add()->set_pointer(IndexOf(value)); }
  void AddScalar32(Value value) { parameters_.Add()->set_scalar32(IndexOf(value)); }
  void AddScalar64(Value value) { parameters_.Add()->set_scalar64(IndexOf(value)); }
  void AddTensorMap(const TensorMap& map);

  void AddLaunch(const Launch& launch);

  const v1::Signature& signature() const { return signature_; }
  v1::Recipe Finish() &&;

 private:
  friend class Value;
  using Step = std::tuple<v1::Expression::Operator, uint32_t, uint32_t, uint32_t, int64_t>;

  Value Record(v1::Expression::Operator op, uint32_t x = 0, uint32_t y = 0, uint32_t z = 0,
               int64_t constant = 0);
  uint32_t IndexOf(Value value);
  Value AddScalar(const std::string& name, v1::ElementType type);

  v1::Signature signature_;
  Value m_;
  v1::Recipe recipe_;
  v1::Recipe* last_launch_ = nullptr;
  google::protobuf::RepeatedPtrField<v1::Parameter> parameters_;
  std::map<Step, uint32_t> steps_;
};

}  // namespace kiln::kernels
