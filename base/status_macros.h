#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define KILN_RETURN_IF_ERROR(expression)                                \
  do {                                                                  \
    if (::absl::Status kiln_status = (expression); !kiln_status.ok()) { \
      return kiln_status;                                               \
    }                                                                   \
  } while (false)

// Write KILN_ASSIGN_OR_RETURN(const Plan plan, MakePlan(problem));
#define KILN_ASSIGN_OR_RETURN(target, expression) \
  KILN_ASSIGN_OR_RETURN_VIA(KILN_JOIN(kiln_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define KILN_ASSIGN_OR_RETURN_VIA(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) return std::move(result).status();        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define KILN_JOIN(a, b) KILN_JOIN_EXPANDED(a, b)
#define KILN_JOIN_EXPANDED(a, b) a##b
