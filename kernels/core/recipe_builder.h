#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "kiln/v1/recipe.pb.h"

namespace kiln::kernels {

class RecipeBuilder;

// A number that the client computes at launch, or a constant. Arithmetic on it records steps in
// its recipe.
class Value {
 public:
  Value(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)

  // Of a value that was computed from constants alone.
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

  // Returns the operand's number.
  int AddOperand(const std::string& name, v1::ElementType type, int min_rank, int max_rank);

  // Axes count from the last.
  Value Extent(int operand, int axis) { return Record(v1::Expression::EXTENT, operand, axis); }
  Value Stride(int operand, int axis) { return Record(v1::Expression::STRIDE, operand, axis); }
  Value Address(int operand) { return Record(v1::Expression::ADDRESS, operand); }
  Value ConstantWeights() { return Record(v1::Expression::CONSTANT_WEIGHTS); }

  // Each "{}" in `message` shows the next of `shown`.
  void Require(Value holds, const std::string& message, const std::vector<Value>& shown = {});

  void AddPointer(Value value) { recipe_.add_parameters()->set_pointer(IndexOf(value)); }
  void AddScalar32(Value value) { recipe_.add_parameters()->set_scalar32(IndexOf(value)); }
  void AddScalar64(Value value) { recipe_.add_parameters()->set_scalar64(IndexOf(value)); }
  void AddTensorMap(const TensorMap& map);

  v1::Recipe Finish(Value grid_blocks, Value cluster_blocks, int block_threads, int shared_bytes,
                    bool supports_pdl) &&;

 private:
  friend class Value;
  using Step = std::tuple<v1::Expression::Operator, uint32_t, uint32_t, uint32_t, int64_t>;

  Value Record(v1::Expression::Operator op, uint32_t x = 0, uint32_t y = 0, uint32_t z = 0,
               int64_t constant = 0);
  uint32_t IndexOf(Value value);

  v1::Recipe recipe_;
  std::map<Step, uint32_t> steps_;
};

}  // namespace kiln::kernels
