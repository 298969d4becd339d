#pragma once

#include <vector>

namespace kiln::tools::calibrate {

struct Equation {
  std::vector<double> terms;
  double target = 0;
};

struct Solution {
  std::vector<double> coefficients;
  // These describe the matrix with every column scaled to unit length, so that units do not matter.
  int rank = 0;
  double condition_number = 0;
};

// Solves non-negative least squares, by the active-set method of Lawson and Hanson. Requires at
// least one equation, all with the same number of terms, at least one.
Solution SolveNonNegative(const std::vector<Equation>& equations);

}  // namespace kiln::tools::calibrate
