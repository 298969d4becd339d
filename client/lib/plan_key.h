// The one place where the client spells out a request key.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "client/lib/message.h"
#include "kiln/kiln.h"
#include "kiln/v1/key.pb-c.h"

namespace kiln::client {

inline constexpr std::array kTextFields = {
    std::pair{&kiln_problem::op, &Kiln__V1__RequestKey::op},
    std::pair{&kiln_problem::dtype, &Kiln__V1__RequestKey::dtype},
    std::pair{&kiln_problem::layout, &Kiln__V1__RequestKey::layout},
    std::pair{&kiln_problem::group_layout, &Kiln__V1__RequestKey::group_layout},
    std::pair{&kiln_problem::out_dtype, &Kiln__V1__RequestKey::out_dtype},
    std::pair{&kiln_problem::parameters, &Kiln__V1__RequestKey::parameters}};

// A key selects a plan within one context. It borrows its text.
struct PlanKey {
  static constexpr uint32_t kSelectingFlags =
      KILN_LAUNCH_BATCH_INVARIANT | KILN_LAUNCH_ZERO_PADDING;

  bool operator==(const PlanKey& other) const {
    const kiln_problem &x = problem, &y = other.problem;
    return x.n == y.n && x.k == y.k &&
           (x.groups != 0 ? x.groups : 1) == (y.groups != 0 ? y.groups : 1) &&
           (x.accumulate != 0) == (y.accumulate != 0) && sm_count == other.sm_count &&
           flags == other.flags && std::ranges::all_of(kTextFields, [&](const auto& field) {
             return SameText(Field(x.*field.first), Field(y.*field.first));
           });
  }

  // Returns a line such as "gemm fp8 nt bf16 n=4096 k=7168 sms=132".
  std::string Describe() const;

  const kiln_problem& problem;
  int32_t sm_count = 0;
  uint32_t flags = 0;

 private:
  // Most fields are empty, and need no call.
  static bool SameText(const char* x, const char* y) {
    return *x == *y && (*x == '\0' || std::strcmp(x, y) == 0);
  }
};

// Holds a copy of a problem and of its text.
class OwnedProblem {
 public:
  explicit OwnedProblem(const kiln_problem& problem);
  explicit OwnedProblem(const Kiln__V1__RequestKey& key);
  OwnedProblem(const OwnedProblem&) = delete;
  OwnedProblem& operator=(const OwnedProblem&) = delete;

  const kiln_problem& get() const { return problem_; }

 private:
  std::array<std::string, kTextFields.size()> text_;
  kiln_problem problem_;
};

// Holds a key as a message, which points into the key's problem and into this.
struct KeyMessage {
  KeyMessage(const PlanKey& plan, int64_t m);
  KeyMessage(const KeyMessage&) = delete;
  KeyMessage& operator=(const KeyMessage&) = delete;

  Kiln__V1__Shape shape = KILN__V1__SHAPE__INIT;
  Kiln__V1__RequestKey key = KILN__V1__REQUEST_KEY__INIT;
};

}  // namespace kiln::client
