#include "client/tools/harness/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "absl/strings/str_format.h"
#include "client/tools/harness/cuda_calls.h"

namespace kiln::tools::harness {
namespace {

constexpr double kTolerance = 2e-3;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kSampledRows = 32;
// BF16 rounding alone costs 1.7e-3 on average; over this many values that varies by 4% or so.
constexpr int64_t kSampledValues = 2048;

void Dequantise(const MatrixBatch& tensor, const MatrixBatch& scales, int64_t batch, int64_t row,
                int64_t scale_row, std::vector<double>& values) {
  values.resize(tensor.columns);
  double scale = 1;
  for (int64_t k = 0; k < tensor.columns; ++k) {
    if (k % 128 == 0 && scales.present()) scale = scales.Value(batch, scale_row, k / 128);
    values[k] = scale * tensor.Value(batch, row, k);
  }
}

double Dot(const std::vector<double>& x, const std::vector<double>& y) {
  return std::transform_reduce(x.begin(), x.end(), y.begin(), 0.0);
}

class RelativeError {
 public:
  void Add(double actual, double expected) {
    difference_ += (actual - expected) * (actual - expected);
    norm_ += expected * expected;
  }
  double value() const {
    if (std::isnan(difference_)) return kInfinity;
    return difference_ == 0 ? 0 : std::sqrt(difference_ / norm_);
  }

 private:
  double difference_ = 0;
  double norm_ = 0;
};

}  // namespace

std::set<int64_t> SampleIndices(int64_t size, int64_t strips) {
  if (size == 0) return {};
  std::set<int64_t> indices = {0, size - 1};
  std::mt19937_64 random(size);
  strips = std::min(strips, size);
  for (int64_t strip = 0; strip < strips; ++strip) {
    indices.insert(std::uniform_int_distribution<int64_t>(size * strip / strips,
                                                          size * (strip + 1) / strips - 1)(random));
  }
  return indices;
}

// BF16 and FP32 both keep their exponent in the last two bytes of an element.
bool AllFinite(const std::vector<std::byte>& elements, size_t element_bytes) {
  constexpr uint16_t kExponent = 0x7f80;
  bool finite = true;
  for (size_t end = element_bytes; end <= elements.size(); end += element_bytes) {
    uint16_t top = 0;
    std::memcpy(&top, &elements[end - sizeof(top)], sizeof(top));
    finite &= (top & kExponent) != kExponent;
  }
  return finite;
}

absl::Status Accuracy::Verdict() const {
  if (error <= tolerance) return absl::OkStatus();
  if (std::isinf(error)) return absl::DataLossError("wrong result: unwritten or not finite");
  return absl::DataLossError(absl::StrFormat(
      "wrong result: the relative error is %.2e, and may be %.2e", error, tolerance));
}

Reference::Reference(const Workload& workload) : workload_(workload) {
  ChooseSample();
  Compute();
}

void Reference::ChooseSample() {
  // Numbers the rows of all groups in one run.
  std::vector<int64_t> ends;
  ends.reserve(workload_.groups.size());
  int64_t total = 0;
  for (const Group& group : workload_.groups) ends.push_back(total += group.rows);
  if (total == 0) return;
  std::set<int64_t> numbers = SampleIndices(total, kSampledRows);
  numbers.insert(*std::upper_bound(ends.begin(), ends.end(), 0) - 1);
  numbers.insert(std::min(total - 1, total - workload_.groups.back().rows));
  for (const int64_t number : numbers) {
    const size_t g = std::upper_bound(ends.begin(), ends.end(), number) - ends.begin();
    const Group& group = workload_.groups[g];
    rows_.push_back({&group, group.first_row + number - (ends[g] - group.rows)});
  }
  const std::set<int64_t> columns = SampleIndices(
      workload_.d.columns, CeilDiv(kSampledValues, static_cast<int64_t>(rows_.size())));
  columns_.assign(columns.begin(), columns.end());
}

void Reference::Compute() {
  const Workload& w = workload_;
  std::vector<std::vector<double>> a(rows_.size());
  for (size_t r = 0; r < rows_.size(); ++r) {
    Dequantise(w.a, w.a_scales, rows_[r].group->batch, rows_[r].index, rows_[r].index, a[r]);
    rows_[r].square_sum = Dot(a[r], a[r]);
  }
  std::vector<double> b;
  for (const int64_t column : columns_) {
    for (size_t r = 0; r < rows_.size(); ++r) {
      Row& row = rows_[r];
      if (r == 0 || row.group != rows_[r - 1].group) {
        Dequantise(w.b, w.b_scales, row.group->weights, column, column / 128, b);
      }
      const double c = w.c.present() ? w.c.Value(row.group->batch, row.index, column) : 0;
      row.values.push_back(Dot(a[r], b) + c);
    }
  }
}

absl::StatusOr<Accuracy> Reference::Check(absl::FunctionRef<absl::Status()> launch) const {
  KILN_RETURN_IF_ERROR(workload_.d.Spoil(*workload_.device));
  KILN_RETURN_IF_ERROR(workload_.square_sums.Spoil(*workload_.device));
  KILN_RETURN_IF_ERROR(launch());
  KILN_CUDA(cuStreamSynchronize, workload_.device->stream());
  KILN_ASSIGN_OR_RETURN(const double product_error, ProductError());
  KILN_ASSIGN_OR_RETURN(const double square_sum_error, SquareSumError());
  return Accuracy{std::max(product_error, square_sum_error), Tolerance()};
}

absl::StatusOr<double> Reference::ProductError() const {
  const MatrixBatch& d = workload_.d;
  const int64_t size = ElementBytes(d.dtype);
  const int64_t splits = std::max<int64_t>(workload_.square_sums.rows, 1);
  RelativeError error;
  for (const Row& row : rows_) {
    std::vector<double> sums(columns_.size());
    for (int64_t split = 0; split < splits; ++split) {
      const int64_t offset = d.Offset(row.group->batch + split, row.index, 0);
      KILN_ASSIGN_OR_RETURN(const auto bytes, d.Download(*workload_.device, offset, d.columns));
      if (!AllFinite(bytes, size)) return kInfinity;
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] += Decode(d.dtype, &bytes[columns_[i] * size]);
    }
    for (size_t i = 0; i < sums.size(); ++i) error.Add(sums[i], row.values[i]);
  }
  return error.value();
}

absl::StatusOr<double> Reference::SquareSumError() const {
  const MatrixBatch& sums = workload_.square_sums;
  if (!sums.present() || rows_.empty()) return 0;
  KILN_ASSIGN_OR_RETURN(const auto bytes, sums.Download(*workload_.device, 0, sums.elements()));
  RelativeError error;
  for (const Row& row : rows_) {
    double sum = 0;
    for (int64_t split = 0; split < sums.rows; ++split) {
      sum += Decode(KILN_FP32, &bytes[sums.Offset(0, split, row.index) * sizeof(float)]);
    }
    error.Add(sum, row.square_sum);
  }
  return error.value();
}

double Reference::Tolerance() const {
  if (static_cast<int64_t>(rows_.size() * columns_.size()) >= kSampledValues) return kTolerance;
  RelativeError rounding;
  for (const Row& row : rows_) {
    for (const double value : row.values) {
      std::array<std::byte, sizeof(float)> rounded{};
      Encode(workload_.d.dtype, static_cast<float>(value), rounded.data());
      rounding.Add(Decode(workload_.d.dtype, rounded.data()), value);
    }
  }
  // This is what a large output leaves to the arithmetic, after its 1.7e-3 of rounding.
  constexpr double kArithmetic = 1e-3;
  return std::max(kTolerance, std::hypot(rounding.value(), kArithmetic));
}

}  // namespace kiln::tools::harness
