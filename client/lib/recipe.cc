#include "client/lib/recipe.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string_view>

#include "client/lib/tensor.h"

namespace kiln::client {
namespace {

template <typename Declared>
Status WrongCount(const char* what, const std::vector<Declared>& declared, size_t given) {
  std::string names;
  for (const Declared& each : declared) names += (names.empty() ? "" : ", ") + each.name;
  return Error(KILN_INVALID_ARGUMENT, "this problem takes ", declared.size(), " ", what, " (",
               names, "), but got ", given);
}

}  // namespace

Status Recipe::Parse(const Kiln__V1__Recipe& recipe) {
  for (const std::string_view feature :
       std::span(recipe.required_features, recipe.n_required_features)) {
    if (feature != "several-launches") return NeedsNewerClient("the feature \"", feature, "\"");
  }
  KILN_TRY(ParseArguments(recipe));
  KILN_TRY(program_.Compile({recipe.expressions, recipe.n_expressions}, operands_.size(),
                            scalars_.size()));
  for (const auto* rule : std::span(recipe.preconditions, recipe.n_preconditions)) {
    KILN_TRY(program_.FindSlot(rule->holds, conditions_.emplace_back()));
    complaints_.push_back({rule->message, std::vector<Program::Slot>(rule->n_shown)});
    KILN_TRY(program_.FindSlots({rule->shown, rule->n_shown}, complaints_.back().shown.data()));
  }
  for (const Kiln__V1__Recipe* launch = &recipe; launch != nullptr; launch = launch->then) {
    KILN_TRY(launches_.emplace_back().Parse(*launch, program_));
  }
  return {};
}

Status Recipe::ParseArguments(const Kiln__V1__Recipe& recipe) {
  if (recipe.n_operands > kMaxOperands) return NeedsNewerClient(recipe.n_operands, " operands");
  if (recipe.n_scalars > kMaxScalars) return NeedsNewerClient(recipe.n_scalars, " scalars");
  // ElementType and kiln_dtype have the same numbers.
  for (const auto* operand : std::span(recipe.operands, recipe.n_operands)) {
    if (DtypeBytes(operand->type) == 0) return NeedsNewerClient("element type ", operand->type);
    if (operand->min_rank > KILN_MAX_RANK) return NeedsNewerClient("rank ", operand->min_rank);
    operands_.push_back({operand->name, operand->type, static_cast<int>(operand->min_rank),
                         static_cast<int>(std::min<uint32_t>(operand->max_rank, KILN_MAX_RANK)),
                         operand->optional != 0});
  }
  for (const auto* scalar : std::span(recipe.scalars, recipe.n_scalars)) {
    const int32_t type = scalar->type;
    if (type != KILN_FP32 && type != KILN_INT64) return NeedsNewerClient("scalar type ", type);
    scalars_.push_back({scalar->name, type == KILN_FP32});
  }
  return {};
}

[[gnu::always_inline]] inline Status Recipe::ReadOperands(Operands given,
                                                          const kiln_tensor** operands) const {
  static constexpr kiln_tensor kAbsent = {};
  if (given.size() != operands_.size()) return WrongCount("operands", operands_, given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const Operand& expected = operands_[i];
    operands[i] = given[i];
    if (given[i] == nullptr && expected.is_optional) {
      operands[i] = &kAbsent;
      continue;
    }
    KILN_TRY(CheckTensor(expected.name, given[i], expected.min_rank, expected.max_rank));
    if (given[i]->dtype != expected.dtype) {
      return Error(KILN_INVALID_ARGUMENT, expected.name, " must be ", DtypeName(expected.dtype),
                   ", but is ", DtypeName(given[i]->dtype));
    }
  }
  return {};
}

[[gnu::always_inline]] inline Status Recipe::ReadScalars(std::span<const double> given,
                                                         int64_t* scalars) const {
  constexpr double kLargestExact = 0x1p53;
  if (given.size() != scalars_.size()) return WrongCount("scalars", scalars_, given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (scalars_[i].is_float) {
      scalars[i] = std::bit_cast<uint32_t>(static_cast<float>(given[i]));
    } else if (std::abs(given[i]) <= kLargestExact && given[i] == std::trunc(given[i])) {
      scalars[i] = static_cast<int64_t>(given[i]);
    } else {
      return Error(KILN_INVALID_ARGUMENT, scalars_[i].name,
                   " must be a whole number of at most 53 bits, but is ", std::to_string(given[i]));
    }
  }
  return {};
}

Status Recipe::Launch(const Driver& driver, const Arguments& arguments, void* stream,
                      uint32_t flags) const {
  std::array<const kiln_tensor*, kMaxOperands> operands;
  std::array<int64_t, kMaxScalars> scalars;
  KILN_TRY(ReadOperands(arguments.operands, operands.data()));
  KILN_TRY(ReadScalars(arguments.scalars, scalars.data()));
  Program::Values values;
  program_.Run({operands, scalars, (flags & KILN_LAUNCH_CONSTANT_WEIGHTS) != 0}, values);
  KILN_TRY(CheckPreconditions(values));
  for (const KernelLaunch& launch : launches_) KILN_TRY(launch.CheckGrid(values));
  if ((flags & KILN_LAUNCH_LOAD_ONLY) != 0) return {};
  for (const KernelLaunch& launch : launches_) {
    KILN_TRY(launch.Run(driver, values, stream, (flags & KILN_LAUNCH_PDL) != 0));
  }
  return {};
}

Status Recipe::CheckPreconditions(const Program::Values& values) const {
  const auto failed = std::find_if(conditions_.begin(), conditions_.end(),
                                   [&](Program::Slot condition) { return values[condition] == 0; });
  if (failed == conditions_.end()) return {};
  const Complaint& complaint = complaints_[failed - conditions_.begin()];
  std::string message = complaint.message;
  for (const Program::Slot shown : complaint.shown) {
    const size_t blank = message.find("{}");
    if (blank != std::string::npos) message.replace(blank, 2, std::to_string(values[shown]));
  }
  return {KILN_INVALID_ARGUMENT, message};
}

}  // namespace kiln::client
