#pragma once

#include <string>

namespace kiln::commands {

// This is what a client shows the daemon to enter a scope. See v1::Scope.
struct ScopeSecret {
  std::string secret;
  // It is true if the operator has named the secret.
  bool across_users = false;
  // If this is not empty, it says why there is no secret.
  std::string problem;
};

// Returns the operator's secret, from $KILN_SCOPE or $KILN_SCOPE_FILE. Without one, the scope is
// this user of this machine or container, or all of a private daemon.
ScopeSecret FindScopeSecret(bool daemon_is_private);

}  // namespace kiln::commands
