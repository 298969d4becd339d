#include "client/tools/calibrate/nnls.h"

#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>

namespace kiln::tools::calibrate {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using SquareSvd = Eigen::JacobiSVD<MatrixXd, Eigen::NoQRPreconditioner>;

// Singular values and gradients this small, relative to the largest, are rounding.
constexpr double kNegligible = 1e-10;

// Solves least squares over the columns where `free` is 1. The other coefficients are 0.
VectorXd SolveFree(const MatrixXd& a, const VectorXd& b, const VectorXd& free) {
  SquareSvd svd(a * free.asDiagonal(), Eigen::ComputeFullU | Eigen::ComputeFullV);
  return svd.setThreshold(kNegligible).solve(b).cwiseProduct(free);
}

// Moves `x` to the least-squares solution over the free columns, fixing at 0 each that it meets on
// the way.
void Descend(const MatrixXd& a, const VectorXd& b, VectorXd& free, VectorXd& x) {
  for (;;) {
    const VectorXd goal = SolveFree(a, b, free);
    double step = 1;
    Index blocker = -1;
    for (Index i = 0; i < x.size(); ++i) {
      if (goal[i] < 0 && x[i] <= step * (x[i] - goal[i])) {
        step = x[i] / (x[i] - goal[i]);
        blocker = i;
      }
    }
    x = (x + step * (goal - x)).cwiseMax(0);
    if (blocker < 0) return;
    x[blocker] = free[blocker] = 0;
  }
}

VectorXd ActiveSet(const MatrixXd& a, const VectorXd& b) {
  VectorXd x = VectorXd::Zero(a.cols());
  VectorXd free = x;
  // Exact arithmetic needs no bound; rounding could make a column come and go for ever.
  for (Index round = 0; round < 10 * a.cols(); ++round) {
    const VectorXd gradient = a.transpose() * (b - a * x);
    Index steepest = 0;
    if ((gradient - gradient.cwiseProduct(free)).maxCoeff(&steepest) <= kNegligible * b.norm())
      break;
    free[steepest] = 1;
    Descend(a, b, free, x);
  }
  return x;
}

}  // namespace

Solution SolveNonNegative(const std::vector<Equation>& equations) {
  const auto n = static_cast<Index>(equations.front().terms.size());
  const auto count = static_cast<Index>(equations.size());
  MatrixXd system = MatrixXd::Zero(std::max(count, n), n + 1);
  for (Index row = 0; row < count; ++row) {
    for (Index i = 0; i < n; ++i) system(row, i) = equations[row].terms[i];
    system(row, n) = equations[row].target;
  }
  VectorXd lengths(n);
  for (Index i = 0; i < n; ++i) {
    lengths[i] = std::max(system.col(i).norm(), std::numeric_limits<double>::min());
    system.col(i) /= lengths[i];
  }

  // The first n rows of R pose the same problem as all of the equations.
  const Eigen::HouseholderQR<MatrixXd> qr(system);
  const MatrixXd r = qr.matrixQR().topRows(n).triangularView<Eigen::Upper>();
  const MatrixXd a = r.leftCols(n);
  const VectorXd x = ActiveSet(a, r.col(n)).cwiseQuotient(lengths);

  SquareSvd svd(a);
  return {.coefficients = {x.data(), x.data() + n},
          .rank = static_cast<int>(svd.setThreshold(kNegligible).rank()),
          .condition_number = svd.singularValues()[0] / svd.singularValues()[n - 1]};
}

}  // namespace kiln::tools::calibrate
