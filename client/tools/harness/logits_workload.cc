#include "client/tools/harness/logits_workload.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "absl/strings/numbers.h"
#include "client/tools/harness/cuda_calls.h"
#include "client/tools/support/key.h"

namespace kiln::tools::harness {
namespace {

// This is prime, so that neighbouring requests rarely have the same keys.
constexpr int64_t kDistinctPages = 61;
constexpr int64_t kCheckedRows = 16, kCheckedColumns = 64;
// This is the bound of docs/sparse-attention.md.
constexpr double kUnit = 1.0 / 256;
// This keeps the block table, which the host builds, within a gigabyte.
constexpr double kMaxLogits = 8e9;

int64_t ParameterOr(const v1::RequestKey& key, const std::string& name, int64_t otherwise) {
  int64_t value = 0;
  return absl::SimpleAtoi(ParametersOf(key)[name], &value) ? value : otherwise;
}

kiln_tensor Contiguous(void* data, kiln_dtype dtype, std::initializer_list<int64_t> shape) {
  kiln_tensor tensor = {.data = data, .dtype = dtype, .rank = static_cast<int32_t>(shape.size())};
  std::copy(shape.begin(), shape.end(), tensor.shape);
  int64_t stride = 1;
  for (int axis = tensor.rank - 1; axis >= 0; stride *= tensor.shape[axis--]) {
    tensor.strides[axis] = stride;
  }
  return tensor;
}

MatrixBatch Rows(kiln_dtype dtype, int64_t rows, int64_t columns) {
  return MatrixBatch::Of(dtype, 0, rows, columns, MatrixBatch::Order::kRowMajor, 16);
}

}  // namespace

bool LogitsWorkload::Serves(const v1::RequestKey& key) {
  return key.op() == "mqa-logits" || key.op() == "paged-mqa-logits";
}

LogitsWorkload::LogitsWorkload(Device& device, const v1::RequestKey& key, int64_t key_count)
    : Rotation{&device},
      key_(key),
      key_count_(key_count),
      requests_(key.shape().m()),
      tokens_(ParameterOr(key, "next_n", 1)),
      heads_(ParameterOr(key, "heads", 0)),
      head_dim_(ParameterOr(key, "head_dim", 0)),
      page_size_(ParameterOr(key, "page_size", 0)) {}

absl::StatusOr<LogitsWorkload> LogitsWorkload::Create(Device& device, kiln_client* client,
                                                      const v1::RequestKey& key,
                                                      int64_t key_count) {
  LogitsWorkload w(device, key, key_count);
  const int64_t rows = w.requests_ * w.tokens_;
  if (static_cast<double>(rows) * static_cast<double>(key_count) > kMaxLogits) {
    return absl::ResourceExhaustedError("the operands are too large for the GPU's memory");
  }
  KILN_ASSIGN_OR_RETURN(w.op_, OpenOp(client, key));
  const int64_t distinct_keys = w.is_paged() ? kDistinctPages * w.page_size_ : key_count;
  w.q_ = Rows(KILN_FP8_E4M3, rows, w.heads_ * w.head_dim_);
  w.weights_ = Rows(KILN_FP32, rows, w.heads_);
  w.keys_ = Rows(KILN_FP8_E4M3, distinct_keys, w.head_dim_);
  w.key_scales_ = Rows(KILN_FP32, 1, distinct_keys);
  w.logits_ = Rows(OperandType(*w.op_, "logits").value(), rows, key_count);
  KILN_RETURN_IF_ERROR(w.q_.Randomise(device, Role::kA));
  KILN_RETURN_IF_ERROR(w.weights_.Randomise(device, Role::kC));
  KILN_RETURN_IF_ERROR(w.keys_.Randomise(device, Role::kB));
  KILN_RETURN_IF_ERROR(w.key_scales_.Randomise(device, Role::kBScales));
  KILN_ASSIGN_OR_RETURN(w.logits_.memory, device.Scratch(w.logits_.bytes()));
  if (w.is_paged()) KILN_RETURN_IF_ERROR(w.MakeCache());
  KILN_RETURN_IF_ERROR(w.MakeIndices());
  return w;
}

absl::Status LogitsWorkload::MakeCache() {
  std::vector<std::byte> pages(kDistinctPages * page_bytes());
  for (int64_t row = 0; row < keys_.rows; ++row) {
    std::byte* page = &pages[row / page_size_ * page_bytes()];
    const int64_t slot = row % page_size_;
    for (int64_t i = 0; i < head_dim_; ++i) {
      Encode(KILN_FP8_E4M3, keys_.Value(0, row, i), page + slot * head_dim_ + i);
    }
    Encode(KILN_FP32, key_scales_.Value(0, 0, row),
           page + page_size_ * head_dim_ + slot * sizeof(float));
  }
  RotateOver(pages_per_copy() * page_bytes());
  const int64_t bytes = std::max(copies * pages_per_copy(), kDistinctPages) * page_bytes();
  KILN_ASSIGN_OR_RETURN(cache_, Device::Allocate(bytes));
  return device->Repeat(pages, cache_, bytes);
}

absl::Status LogitsWorkload::MakeIndices() {
  std::vector<int32_t> starts(is_paged() ? copies * pages_per_copy() : requests_);
  if (is_paged()) std::iota(starts.begin(), starts.end(), 0);
  const std::vector<int32_t> ends(logits_.rows, static_cast<int32_t>(key_count_));
  KILN_ASSIGN_OR_RETURN(starts_, device->Upload(std::as_bytes(std::span(starts))));
  KILN_ASSIGN_OR_RETURN(ends_, device->Upload(std::as_bytes(std::span(ends))));
  return absl::OkStatus();
}

absl::Status LogitsWorkload::Launch(kiln_client* client, int copy, uint32_t flags) const {
  void* q = q_.memory.get();
  std::vector<kiln_tensor> operands;
  if (is_paged()) {
    std::byte* table = starts_.get() + copy * pages_per_copy() * sizeof(int32_t);
    operands = {Contiguous(q, KILN_FP8_E4M3, {requests_, tokens_, heads_, head_dim_}),
                Contiguous(cache_.get(), KILN_UINT8,
                           {copies * pages_per_copy(), page_size_, 1, page_bytes() / page_size_}),
                weights_.View(),
                Contiguous(ends_.get(), KILN_INT32, {requests_, tokens_}),
                Contiguous(table, KILN_INT32, {requests_, pages_per_request()}),
                logits_.View()};
  } else {
    operands = {Contiguous(q, KILN_FP8_E4M3, {requests_, heads_, head_dim_}),
                keys_.View(),
                Contiguous(key_scales_.memory.get(), KILN_FP32, {key_count_}),
                weights_.View(),
                Contiguous(starts_.get(), KILN_INT32, {requests_}),
                Contiguous(ends_.get(), KILN_INT32, {requests_}),
                logits_.View()};
  }
  return LaunchOp(*device, client, *op_, key_, operands, flags);
}

LogitsWorkload::Logit LogitsWorkload::Exact(int64_t row, int64_t column) const {
  const int64_t first = is_paged() ? row / tokens_ * pages_per_request() * page_size_ : 0;
  const int64_t key = (first + column) % keys_.rows;
  Logit logit;
  for (int64_t head = 0; head < heads_; ++head) {
    const double weight = double{weights_.Value(0, row, head)} * key_scales_.Value(0, 0, key);
    double score = 0;
    for (int64_t i = 0; i < head_dim_; ++i) {
      const double term = double{q_.Value(0, row, head * head_dim_ + i)} * keys_.Value(0, key, i);
      score += term;
      logit.squared_terms += weight * term * weight * term;
    }
    logit.value += weight * std::max(score, 0.0);
  }
  return logit;
}

absl::StatusOr<Accuracy> LogitsWorkload::Check(absl::FunctionRef<absl::Status()> launch) const {
  KILN_RETURN_IF_ERROR(logits_.Spoil(*device));
  KILN_RETURN_IF_ERROR(launch());
  const int64_t size = ElementBytes(logits_.dtype);
  double squared_error = 0, squared_values = 0, squared_terms = 0;
  for (const int64_t row : SampleIndices(logits_.rows, kCheckedRows)) {
    KILN_ASSIGN_OR_RETURN(const std::vector<std::byte> bytes,
                          logits_.Download(*device, logits_.Offset(0, row, 0), key_count_));
    if (!AllFinite(bytes, size)) return Accuracy{std::numeric_limits<double>::infinity(), kUnit};
    for (const int64_t column : SampleIndices(key_count_, kCheckedColumns)) {
      const Logit exact = Exact(row, column);
      squared_error += std::pow(Decode(logits_.dtype, &bytes[column * size]) - exact.value, 2);
      squared_values += exact.value * exact.value;
      squared_terms += exact.squared_terms;
    }
  }
  if (squared_terms == 0) return Accuracy{0, kUnit};
  const double rounded = logits_.dtype == KILN_BF16 ? std::sqrt(squared_values / squared_terms) : 0;
  return Accuracy{std::sqrt(squared_error / squared_terms), kUnit * (1 + rounded)};
}

double LogitsWorkload::Flops() const {
  return 2.0 * static_cast<double>(logits_.rows * key_count_ * q_.columns);
}

double LogitsWorkload::Bytes() const {
  const int64_t keys = (is_paged() ? requests_ : 1) * key_count_;
  return static_cast<double>(keys * (head_dim_ + int64_t{sizeof(float)}) + q_.rows * q_.columns +
                             logits_.rows * key_count_ * ElementBytes(logits_.dtype));
}

}  // namespace kiln::tools::harness
