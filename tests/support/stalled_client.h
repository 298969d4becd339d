#pragma once

#include <string>

#include "base/unique_fd.h"
#include "kiln/v1/key.pb.h"

namespace kiln::testing {

// A client that asks for a kernel many times and reads nothing, as one that is stopped would.
class StalledClient {
 public:
  // Flow control lets the daemon write `window_bytes` more than it does at first.
  StalledClient(const std::string& socket, const v1::RequestKey& key, int calls,
                int window_bytes = 1);

  // Whether the daemon has closed the connection.
  bool CutOff() const;

 private:
  UniqueFd connection_;
};

// Begins one request of 1 GiB and sends up to `bytes` of it. Returns how much the daemon took
// before it reset the call.
size_t SendPartOfARequest(const std::string& socket, size_t bytes);

}  // namespace kiln::testing
