#include "client/lib/program.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "kiln/kiln.hpp"
#include "kiln/v1/recipe.pb.h"

namespace kiln::client {
namespace {

using v1::Expression;

Kiln__V1__Expression MakeExpression(int op, uint32_t x = 0, uint32_t y = 0, uint32_t z = 0,
                                    int64_t constant = 0) {
  return {.op = static_cast<Kiln__V1__Expression__Operator>(op),
          .x = x,
          .y = y,
          .z = z,
          .constant = constant};
}

Status CompileProgram(std::vector<Kiln__V1__Expression>& expressions, Program& program) {
  std::vector<Kiln__V1__Expression*> pointers(expressions.size());
  std::transform(expressions.begin(), expressions.end(), pointers.begin(),
                 [](Kiln__V1__Expression& expression) { return &expression; });
  return program.Compile(pointers, /*operand_count=*/2, /*scalar_count=*/2);
}

constexpr std::array<int64_t, 2> kScalars = {-7, 1 << 20};

// recipe.proto, read literally.
int64_t Interpret(const Kiln__V1__Expression& expression, const std::vector<int64_t>& earlier,
                  Operands operands, bool constant_weights) {
  const int op = expression.op;
  if (op == Expression::CONSTANT) return expression.constant;
  if (op == Expression::CONSTANT_WEIGHTS) return constant_weights ? 1 : 0;
  if (op == Expression::SCALAR) return kScalars.at(expression.x);
  if (op <= Expression::ADDRESS) {
    const kiln_tensor& tensor = *operands[expression.x];
    const int64_t axis = int64_t{tensor.rank} - 1 - expression.y;
    if (op == Expression::EXTENT) return axis < 0 ? 1 : tensor.shape[axis];
    if (op == Expression::STRIDE) return axis < 0 ? 0 : tensor.strides[axis];
    return reinterpret_cast<intptr_t>(tensor.data);
  }
  const int64_t x = earlier[expression.x];
  const int64_t y = earlier[expression.y];
  int64_t wrapped = 0;
  if (op == Expression::ADD) __builtin_add_overflow(x, y, &wrapped);
  if (op == Expression::SUBTRACT) __builtin_sub_overflow(x, y, &wrapped);
  if (op == Expression::MULTIPLY) __builtin_mul_overflow(x, y, &wrapped);
  if (op == Expression::DIVIDE && y > 0) return x / y;
  if (op == Expression::MIN) return x < y ? x : y;
  if (op == Expression::MAX) return x < y ? y : x;
  if (op == Expression::BIT_AND) return x & y;
  if (op == Expression::BIT_OR) return x | y;
  if (op == Expression::EQUAL) return x == y ? 1 : 0;
  if (op == Expression::LESS) return x < y ? 1 : 0;
  if (op == Expression::SELECT) return x != 0 ? y : earlier[expression.z];
  return wrapped;
}

Kiln__V1__Expression RandomExpression(uint32_t earlier) {
  const auto below = [](uint32_t limit) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, limit));
  };
  const int op = 1 + below(earlier == 0 ? 1 : Expression::Operator_MAX);
  if (op >= Expression::ADD && op != Expression::SCALAR) {
    return MakeExpression(op, below(earlier), below(earlier), below(earlier));
  }
  const int64_t constant = *rc::gen::oneOf(
      rc::gen::arbitrary<int64_t>(),
      rc::gen::element<int64_t>(0, 1, -1, 128, std::numeric_limits<int64_t>::min()));
  return MakeExpression(op, below(2), *rc::gen::element(0U, 1U, 2U, 3U, 65536U), 0, constant);
}

TEST(Program, FoldingAndReorderingChangeNoValue) {
  const kiln_tensor matrix = MakeTensor("one", KILN_BF16, {65, 7168});
  const kiln_tensor stack = MakeTensor("another", KILN_FP32, {3, 0, 56}, {9000, -1, 68});
  const std::array operands = {&matrix, &stack};
  const auto property = [&](bool constant_weights) {
    std::vector<Kiln__V1__Expression> expressions;
    std::vector<int64_t> expected;
    for (int count = *rc::gen::inRange(1, 400); count > 0; --count) {
      expressions.push_back(RandomExpression(expected.size()));
      expected.push_back(Interpret(expressions.back(), expected, operands, constant_weights));
    }
    Program program;
    RC_ASSERT(CompileProgram(expressions, program).ok());
    Program::Values values;
    program.Run({operands, kScalars, constant_weights}, values);
    for (uint32_t i = 0; i < expected.size(); ++i) {
      Program::Slot slot = 0;
      RC_ASSERT(program.FindSlot(i, slot).ok());
      RC_ASSERT(values[slot] == expected[i]);
    }
  };
  EXPECT_TRUE(rc::check(property));
}

TEST(Program, RefusesWhatItCannotRun) {
  const auto constant = MakeExpression(Expression::CONSTANT);
  const auto refusal = [](std::vector<Kiln__V1__Expression> expressions) {
    Program program;
    return CompileProgram(expressions, program).code();
  };
  EXPECT_EQ(refusal({constant, MakeExpression(Expression::ADD, 0, 1)}), KILN_INTERNAL);
  EXPECT_EQ(refusal({constant, MakeExpression(Expression::SELECT, 0, 0, 7)}), KILN_INTERNAL);
  EXPECT_EQ(refusal({MakeExpression(Expression::EXTENT, 2)}), KILN_INTERNAL);
  EXPECT_EQ(refusal({MakeExpression(Expression::Operator_MAX + 1)}), KILN_UNSUPPORTED);
  EXPECT_EQ(refusal({Program::kMaxExpressions, constant}), KILN_OK);
  EXPECT_EQ(refusal({Program::kMaxExpressions + 1, constant}), KILN_UNSUPPORTED);
}

}  // namespace
}  // namespace kiln::client
