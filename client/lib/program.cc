#include "client/lib/program.h"

#include <algorithm>
#include <numeric>
#include <utility>

#define KILN_OPERATOR(name) KILN__V1__EXPRESSION__OPERATOR__##name

namespace kiln::client {
namespace {

// Returns how many of x, y and z are values, or -1 for an operator that this version does not know.
int CountInputs(Kiln__V1__Expression__Operator op) {
  if (op == KILN_OPERATOR(SELECT)) return 3;
  if (op == KILN_OPERATOR(SCALAR)) return 0;
  if (op >= KILN_OPERATOR(ADD) && op <= KILN_OPERATOR(LESS)) return 2;
  return op >= KILN_OPERATOR(CONSTANT) && op <= KILN_OPERATOR(CONSTANT_WEIGHTS) ? 0 : -1;
}

bool ReadsOperand(Kiln__V1__Expression__Operator op) {
  return op >= KILN_OPERATOR(EXTENT) && op <= KILN_OPERATOR(ADDRESS);
}

// An expression's depth is 0 if it is constant, and otherwise more than those of its inputs.
Status FindDepths(std::span<Kiln__V1__Expression* const> expressions, size_t operand_count,
                  size_t scalar_count, std::vector<int>& depths) {
  for (const Kiln__V1__Expression* expression : expressions) {
    const int input_count = CountInputs(expression->op);
    if (input_count < 0) {
      return Error(KILN_UNSUPPORTED, "the recipe uses operator ", expression->op,
                   ", which libkiln " KILN_VERSION " does not know: upgrade it");
    }
    if (ReadsOperand(expression->op) && expression->x >= operand_count) {
      return Error(KILN_INTERNAL, "the recipe reads operand ", expression->x, " of ",
                   operand_count);
    }
    if (expression->op == KILN_OPERATOR(SCALAR) && expression->x >= scalar_count) {
      return Error(KILN_INTERNAL, "the recipe reads scalar ", expression->x, " of ", scalar_count);
    }
    int depth = input_count == 0 && expression->op != KILN_OPERATOR(CONSTANT) ? 1 : 0;
    const std::array inputs = {expression->x, expression->y, expression->z};
    for (const uint32_t input : std::span(inputs).first(input_count)) {
      if (input >= depths.size()) {
        return Error(KILN_INTERNAL, "the recipe's expression ", depths.size(),
                     " reads the later value ", input);
      }
      if (depths[input] > 0) depth = std::max(depth, depths[input] + 1);
    }
    depths.push_back(depth);
  }
  return {};
}

}  // namespace

[[gnu::always_inline]] inline void Program::RunBatch(Operator op, std::span<const Step> steps,
                                                     const Inputs& inputs, const int64_t* values,
                                                     int64_t* results) {
  const Operands operands = inputs.operands;
  const auto each = [&](auto evaluate) {
#pragma GCC unroll 2
    for (const Step& step : steps) *results++ = static_cast<int64_t>(evaluate(step));
  };
  const auto binary = [&](auto apply) {
    each([&](const Step& step) { return apply(values[step.x], values[step.y]); });
  };
  const auto along_axis = [&](auto array, int64_t if_absent) {
    each([&](const Step& step) {
      const kiln_tensor& tensor = *operands[step.x];
      return step.y < tensor.rank ? (tensor.*array)[tensor.rank - 1 - step.y] : if_absent;
    });
  };
  // Unsigned parameters make the arithmetic wrap.
  switch (op) {
    case KILN_OPERATOR(EXTENT):
      return along_axis(&kiln_tensor::shape, 1);
    case KILN_OPERATOR(STRIDE):
      return along_axis(&kiln_tensor::strides, 0);
    case KILN_OPERATOR(ADDRESS):
      return each(
          [&](const Step& step) { return reinterpret_cast<intptr_t>(operands[step.x]->data); });
    case KILN_OPERATOR(CONSTANT_WEIGHTS):
      return each([&](const Step&) { return inputs.constant_weights; });
    case KILN_OPERATOR(SCALAR):
      return each([&](const Step& step) { return inputs.scalars[step.x]; });
    case KILN_OPERATOR(ADD):
      return binary([](uint64_t x, uint64_t y) { return x + y; });
    case KILN_OPERATOR(SUBTRACT):
      return binary([](uint64_t x, uint64_t y) { return x - y; });
    case KILN_OPERATOR(MULTIPLY):
      return binary([](uint64_t x, uint64_t y) { return x * y; });
    case KILN_OPERATOR(DIVIDE):
      return binary([](int64_t x, int64_t y) { return y > 0 ? x / y : 0; });
    case KILN_OPERATOR(MIN):
      return binary([](int64_t x, int64_t y) { return std::min(x, y); });
    case KILN_OPERATOR(MAX):
      return binary([](int64_t x, int64_t y) { return std::max(x, y); });
    case KILN_OPERATOR(BIT_AND):
      return binary([](int64_t x, int64_t y) { return x & y; });
    case KILN_OPERATOR(BIT_OR):
      return binary([](int64_t x, int64_t y) { return x | y; });
    case KILN_OPERATOR(EQUAL):
      return binary([](int64_t x, int64_t y) { return x == y; });
    case KILN_OPERATOR(LESS):
      return binary([](int64_t x, int64_t y) { return x < y; });
    case KILN_OPERATOR(SELECT):
      return each([&](const Step& step) { return values[values[step.x] != 0 ? step.y : step.z]; });
    default:
      return;
  }
}

Status Program::Compile(std::span<Kiln__V1__Expression* const> expressions, size_t operand_count,
                        size_t scalar_count) {
  if (expressions.size() > kMaxExpressions) {
    return Error(KILN_UNSUPPORTED, "the recipe has ", expressions.size(),
                 " expressions, and libkiln " KILN_VERSION " takes ", kMaxExpressions);
  }
  std::vector<int> depths;
  KILN_TRY(FindDepths(expressions, operand_count, scalar_count, depths));

  // Expressions of one depth are independent, but for constants, which keep their order.
  std::vector<size_t> order(expressions.size());
  std::iota(order.begin(), order.end(), 0);
  const auto rank = [&](size_t i) {
    return std::pair(depths[i], depths[i] == 0 ? KILN_OPERATOR(CONSTANT) : expressions[i]->op);
  };
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return rank(a) < rank(b); });

  slots_.resize(expressions.size());
  for (const size_t i : order) {
    const Kiln__V1__Expression& expression = *expressions[i];
    slots_[i] = static_cast<Slot>(constants_.size() + steps_.size());
    const int input_count = CountInputs(expression.op);
    Step step = {static_cast<Slot>(expression.x),
                 static_cast<Slot>(std::min<uint32_t>(expression.y, KILN_MAX_RANK))};
    if (input_count >= 2) step = {slots_[expression.x], slots_[expression.y]};
    if (input_count == 3) step.z = slots_[expression.z];

    if (depths[i] == 0) {
      int64_t value = expression.constant;
      if (input_count > 0) RunBatch(expression.op, {&step, 1}, {}, constants_.data(), &value);
      constants_.push_back(value);
      continue;
    }
    steps_.push_back(step);
    if (batches_.empty() || batches_.back().op != expression.op)
      batches_.push_back({expression.op});
    ++batches_.back().size;
  }
  return {};
}

Status Program::FindSlot(uint32_t expression, Slot& slot) const {
  if (expression >= slots_.size()) {
    return Error(KILN_INTERNAL, "the recipe uses value ", expression, " of ", slots_.size());
  }
  slot = slots_[expression];
  return {};
}

Status Program::FindSlots(std::span<const uint32_t> expressions, Slot* slots) const {
  for (const uint32_t expression : expressions) KILN_TRY(FindSlot(expression, *slots++));
  return {};
}

void Program::Run(const Inputs& inputs, Values& values) const {
  int64_t* results = std::copy(constants_.begin(), constants_.end(), values.data());
  const Step* steps = steps_.data();
  for (const Batch batch : batches_) {
    RunBatch(batch.op, {steps, batch.size}, inputs, values.data(), results);
    steps += batch.size;
    results += batch.size;
  }
}

}  // namespace kiln::client

#undef KILN_OPERATOR
