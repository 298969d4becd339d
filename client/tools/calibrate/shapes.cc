#include "client/tools/calibrate/shapes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"

namespace kiln::tools::calibrate {
namespace {

// Engines pad batches to sizes such as 24, 160 and 3584, which have three significant bits.
int64_t RoundToBatchSize(double m) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(m) / 4 | 1));
  return std::llround(m / static_cast<double>(step)) * step;
}

}  // namespace

absl::StatusOr<std::vector<Request>> BuiltInShapes(const Families& families,
                                                   const v1::RequestKey& key, bool held_out) {
  KILN_ASSIGN_OR_RETURN(const v1::Family* family, FindFamily(families, key.op()));
  const v1::Family::CalibrationShapes& shapes = family->calibration_shapes();
  if (shapes.training().empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "this ", family->op().name(), " has no built-in shapes: give --train and --held-out"));
  }
  if (key.shape().n() != 0 || key.shape().k() != 0) {
    return absl::InvalidArgumentError(
        "the built-in shapes have their own n and k: set neither, or give --train and --held-out");
  }
  const Range m = {shapes.least_m(), shapes.most_m()};
  std::vector<Request> requests;
  for (const auto& weights : held_out ? shapes.held_out() : shapes.training()) {
    v1::RequestKey& own = requests.emplace_back(Request{"built-in shapes", key, m}).key;
    own.mutable_shape()->set_n(weights.n());
    own.mutable_shape()->set_k(weights.k());
    own.set_groups(weights.groups());
  }
  return requests;
}

std::vector<int64_t> SpreadOverRange(const Request& request, int count) {
  const int64_t first = std::max<int64_t>(request.m.first, 1);
  const int64_t last = std::max(request.m.last, first);
  std::mt19937_64 random(request.key.shape().n() * 31 + request.key.shape().k());
  const double shift = static_cast<double>(random() % 1000) / 1000 - 0.5;
  std::vector<int64_t> values;
  for (int i = 0; i < count; ++i) {
    const double position = (i + shift) / std::max(count - 1, 1);
    const double m = static_cast<double>(first) *
                     std::pow(static_cast<double>(last) / static_cast<double>(first), position);
    values.push_back(std::clamp(RoundToBatchSize(m), first, last));
  }
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

}  // namespace kiln::tools::calibrate
