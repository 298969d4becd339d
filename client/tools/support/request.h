#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/tools/support/dimensions.h"
#include "kiln/v1/key.pb.h"

namespace kiln::tools {

// No plan tells larger values of M apart.
inline constexpr int64_t kLargestM = int64_t{1} << 30;

// A request is one problem over a range of M.
struct Request {
  v1::RequestKey KeyAt(int64_t at_m) const {
    v1::RequestKey result = key;
    result.mutable_shape()->set_m(at_m);
    return result;
  }

  std::string origin;  // Errors begin with this, as in "shapes.csv, line 3".
  v1::RequestKey key;  // Its own M is ignored.
  Range m;
  int kernels = 0;  // Once the request is resolved, this many serve its range.
};

// A shapes file and a model's config are each read into one of these.
struct RequestList {
  std::vector<Request> requests;
  std::vector<std::string> notes;  // These tell the user what was left out, and why.
};

}  // namespace kiln::tools
