#include "client/lib/plan_key.h"

#include "client/lib/status.h"

namespace kiln::client {
namespace {

kiln_problem ProblemOf(const Kiln__V1__RequestKey& key) {
  kiln_problem problem = {.struct_size = sizeof(problem),
                          .n = key.shape != nullptr ? key.shape->n : 0,
                          .k = key.shape != nullptr ? key.shape->k : 0,
                          .groups = key.groups,
                          .accumulate = key.accumulate,
                          .zero_padding = key.zero_padding};
  for (const auto& [ours, theirs] : kTextFields) problem.*ours = key.*theirs;
  return problem;
}

}  // namespace

std::string PlanKey::Describe() const {
  std::string text;
  for (const auto& field : kTextFields) {
    if (*Field(problem.*field.first) != '\0') text += Concat(problem.*field.first, " ");
  }
  text += Concat("n=", problem.n, " k=", problem.k);
  if (problem.groups > 1) text += Concat(" groups=", problem.groups);
  if (problem.accumulate != 0) text += " accumulate";
  if ((flags & KILN_LAUNCH_BATCH_INVARIANT) != 0) text += " batch-invariant";
  if ((flags & KILN_LAUNCH_ZERO_PADDING) != 0) text += " zero-padding";
  return Concat(text, " sms=", sm_count);
}

OwnedProblem::OwnedProblem(const kiln_problem& problem) : problem_(problem) {
  for (size_t i = 0; i < text_.size(); ++i) {
    text_[i] = Field(problem.*kTextFields[i].first);
    problem_.*kTextFields[i].first = text_[i].c_str();
  }
}

OwnedProblem::OwnedProblem(const Kiln__V1__RequestKey& key) : OwnedProblem(ProblemOf(key)) {}

KeyMessage::KeyMessage(const PlanKey& plan, int64_t m) {
  shape.m = m;
  shape.n = plan.problem.n;
  shape.k = plan.problem.k;
  key.shape = &shape;
  for (const auto& [ours, theirs] : kTextFields) key.*theirs = Field(plan.problem.*ours);
  key.groups = plan.problem.groups;
  key.accumulate = plan.problem.accumulate != 0 ? 1 : 0;
  key.batch_invariant = (plan.flags & KILN_LAUNCH_BATCH_INVARIANT) != 0 ? 1 : 0;
  key.zero_padding = (plan.flags & KILN_LAUNCH_ZERO_PADDING) != 0 ? 1 : 0;
  key.sm_count = plan.sm_count;
}

}  // namespace kiln::client
