// Kiln for C++17 and later: ownership and exceptions over the C ABI, whose header has the
// contracts.
#ifndef KILN_KILN_HPP_
#define KILN_KILN_HPP_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>

#include "kiln/kiln.h"

namespace kiln {

class Error : public std::runtime_error {
 public:
  Error(kiln_status code, const char* message) : std::runtime_error(message), code_(code) {}
  kiln_status code() const { return code_; }

 private:
  kiln_status code_;
};

inline void ThrowIfError(kiln_status status) {
  if (status != KILN_OK) throw Error(status, kiln_last_error());
}

// A view of device memory. With no strides it is row-major.
inline kiln_tensor MakeTensor(const void* data, kiln_dtype dtype,
                              std::initializer_list<int64_t> shape,
                              std::initializer_list<int64_t> strides = {}) {
  if (shape.size() > KILN_MAX_RANK || (strides.size() != 0 && strides.size() != shape.size())) {
    throw Error(KILN_INVALID_ARGUMENT, "a tensor has at most 4 axes, and a stride for all or none");
  }
  kiln_tensor tensor = {const_cast<void*>(data), dtype, static_cast<int32_t>(shape.size()), {}, {}};
  int64_t dense_stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    tensor.shape[axis] = shape.begin()[axis];
    tensor.strides[axis] = strides.size() != 0 ? strides.begin()[axis] : dense_stride;
    dense_stride *= tensor.shape[axis];
  }
  return tensor;
}

// One of the C ABI's growable structs, with its size set and every field at its default.
template <typename Struct>
struct Sized : Struct {
  Sized() : Struct{} { this->struct_size = sizeof(Struct); }
};
using ClientOptions = Sized<kiln_client_options>;
using ClientStats = Sized<kiln_client_stats>;
using LaunchOptions = Sized<kiln_launch_options>;
using Problem = Sized<kiln_problem>;

using Op = std::unique_ptr<const kiln_op, void (*)(const kiln_op*)>;

// Thread-safe. Every failure throws an Error.
class Client {
 public:
  explicit Client(const ClientOptions& options = {}) : client_(nullptr, kiln_client_destroy) {
    kiln_client* created = nullptr;
    ThrowIfError(kiln_client_create(&options, &created));
    client_.reset(created);
  }

  // For calls that should return a status instead, such as launches under KILN_MISS_FAIL.
  kiln_client* get() const { return client_.get(); }

  ClientStats Stats() const {
    ClientStats stats;
    ThrowIfError(kiln_client_get_stats(get(), &stats));
    return stats;
  }

  void Prepare(const Problem& problem, int64_t max_m = 0, const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_prepare(get(), &problem, max_m, &options));
  }

  void Announce(const Problem& problem, int64_t max_m = 0,
                const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_announce(get(), &problem, max_m, &options));
  }

  void Launch(const Problem& problem, int64_t m, std::initializer_list<const kiln_tensor*> operands,
              const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_launch(get(), &problem, m, operands.begin(), operands.size(), &options));
  }

  Op Open(const char* name, const char* parameters = nullptr) const {
    const kiln_op* op = nullptr;
    ThrowIfError(kiln_op_open(get(), name, parameters, &op));
    return {op, kiln_op_close};
  }

  void Prepare(const Op& op, int64_t max_m = 0, const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_prepare(get(), op->problem, max_m, &options));
  }

  void Launch(const Op& op, std::initializer_list<const kiln_tensor*> operands,
              std::initializer_list<double> scalars = {}, const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_op_launch(get(), op.get(), operands.begin(), operands.size(), scalars.begin(),
                                scalars.size(), &options));
  }

  void Fp8Gemm(const kiln_tensor& a, const kiln_tensor& a_scales, const kiln_tensor& b,
               const kiln_tensor& b_scales, const kiln_tensor& d,
               const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_fp8_gemm(get(), &a, &a_scales, &b, &b_scales, &d, &options));
  }

  // `c` may be null.
  void Bf16Gemm(const kiln_tensor& a, const kiln_tensor& b, const kiln_tensor* c,
                const kiln_tensor& d, const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_bf16_gemm(get(), &a, &b, c, &d, &options));
  }

  void Fp8GroupedGemm(const kiln_tensor& a, const kiln_tensor& a_scales, const kiln_tensor& b,
                      const kiln_tensor& b_scales, const kiln_tensor& d, const kiln_tensor& groups,
                      kiln_group_layout layout, int64_t expected_m = 0,
                      const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_fp8_grouped_gemm(get(), &a, &a_scales, &b, &b_scales, &d, &groups, layout,
                                       expected_m, &options));
  }

  void Bf16GroupedGemm(const kiln_tensor& a, const kiln_tensor& b, const kiln_tensor& d,
                       const kiln_tensor& groups, kiln_group_layout layout, int64_t expected_m = 0,
                       const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_bf16_grouped_gemm(get(), &a, &b, &d, &groups, layout, expected_m, &options));
  }

  void HcPrenormGemm(const kiln_tensor& a, const kiln_tensor& b, const kiln_tensor& d,
                     const kiln_tensor& square_sums, const LaunchOptions& options = {}) const {
    ThrowIfError(kiln_hc_prenorm_gemm(get(), &a, &b, &d, &square_sums, &options));
  }

 private:
  std::unique_ptr<kiln_client, void (*)(kiln_client*)> client_;
};

}  // namespace kiln

#endif  // KILN_KILN_HPP_
