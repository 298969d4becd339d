// The typed entry points. Each reads a problem off its operands, in the daemon's own spellings, and
// leaves every other rule to the recipe.

#include <algorithm>
#include <array>
#include <initializer_list>

#include "client/lib/abi.h"
#include "client/lib/client.h"
#include "client/lib/tensor.h"

namespace kiln::client {
namespace {

struct Form {
  const char* op;
  const char* dtype;
  const char* group_layout = nullptr;  // A dense form has none.
  bool masked = false;
  int64_t expected_m = 0;
  bool accumulate = false;
};

struct Matrices {
  const kiln_tensor* a;
  const kiln_tensor* b;
  const kiln_tensor* d;
};

// K is the last axis of A and of B. It counts as contiguous unless only the other axis can be.
bool IsKMajor(const kiln_tensor& matrix) {
  const int64_t rows = Extent(matrix, 1);
  return Stride(matrix, 0) == 1 || Extent(matrix, 0) <= 1 || rows == 0 ||
         (Stride(matrix, 1) != 1 && rows > 1);
}

const char* LayoutOf(const kiln_tensor& a, const kiln_tensor& b) {
  if (IsKMajor(a)) return IsKMajor(b) ? "nt" : "nn";
  return IsKMajor(b) ? "tt" : "tn";
}

Status LaunchForm(kiln_client* client, const Form& form, Matrices matrices,
                  std::initializer_list<const kiln_tensor*> operands,
                  const kiln_launch_options* given_options) {
  const auto [a, b, d] = matrices;
  const bool grouped = form.group_layout != nullptr;
  const int a_rank = form.masked ? 3 : 2;
  const int b_rank = grouped ? 3 : 2;
  kiln_launch_options options;
  KILN_TRY(CheckNotNull("client", client));
  KILN_TRY(ReadLaunchOptions(given_options, options));
  KILN_TRY(CheckTensor("a", a, a_rank, a_rank));
  KILN_TRY(CheckTensor("b", b, b_rank, b_rank));
  KILN_TRY(CheckTensor("d", d, 2, 3));
  if (d->dtype != KILN_BF16 && d->dtype != KILN_FP32) {
    return Error(KILN_INVALID_ARGUMENT, "d must be bf16 or fp32, but is ", DtypeName(d->dtype));
  }
  if (grouped && Extent(*b, 2) == 0) return Error(KILN_INVALID_ARGUMENT, "b has no groups");

  const kiln_problem problem = {
      .op = form.op,
      .dtype = form.dtype,
      .layout = LayoutOf(*a, *b),
      .group_layout = form.group_layout,
      .out_dtype = DtypeName(d->dtype),
      .n = Extent(*b, 1),
      .k = Extent(*b, 0),
      .groups = grouped ? Extent(*b, 2) : 1,
      .accumulate = form.accumulate ? 1 : 0,
  };
  const int64_t rows = Extent(*a, 1);
  const int64_t m = form.masked ? std::clamp<int64_t>(form.expected_m, 0, rows) : rows;
  return client->Launch(problem, m, {{operands.begin(), operands.size()}}, options);
}

Status LaunchGrouped(kiln_client* client, const char* dtype, kiln_group_layout layout,
                     int64_t expected_m, Matrices matrices,
                     std::initializer_list<const kiln_tensor*> operands,
                     const kiln_launch_options* options) {
  // In the order of kiln_group_layout.
  static constexpr std::array<Form, 5> kForms = {{
      {.op = "grouped-contiguous", .group_layout = "index"},
      {.op = "grouped-contiguous", .group_layout = "prefix-sum"},
      {.op = "grouped-masked", .group_layout = "counts", .masked = true},
      {.op = "grouped-stacked", .group_layout = "sizes"},
      {.op = "grouped-stacked", .group_layout = "offsets"},
  }};
  const size_t index = static_cast<size_t>(layout) - KILN_GROUPS_INDEX;
  if (index >= kForms.size()) {
    return Error(KILN_INVALID_ARGUMENT, "layout must be a kiln_group_layout, but is ", layout);
  }
  Form form = kForms[index];
  form.dtype = dtype;
  form.expected_m = expected_m;
  return LaunchForm(client, form, matrices, operands, options);
}

}  // namespace

extern "C" {

kiln_status kiln_fp8_gemm(kiln_client* client, const kiln_tensor* a, const kiln_tensor* a_scales,
                          const kiln_tensor* b, const kiln_tensor* b_scales, const kiln_tensor* d,
                          const kiln_launch_options* options) {
  return Boundary([&] {
    return LaunchForm(client, {"gemm", "fp8"}, {a, b, d}, {a, a_scales, b, b_scales, d}, options);
  });
}

kiln_status kiln_bf16_gemm(kiln_client* client, const kiln_tensor* a, const kiln_tensor* b,
                           const kiln_tensor* c, const kiln_tensor* d,
                           const kiln_launch_options* options) {
  return Boundary([&] {
    const Form form = {.op = "gemm", .dtype = "bf16", .accumulate = c != nullptr};
    return form.accumulate ? LaunchForm(client, form, {a, b, d}, {a, b, d, c}, options)
                           : LaunchForm(client, form, {a, b, d}, {a, b, d}, options);
  });
}

kiln_status kiln_fp8_grouped_gemm(kiln_client* client, const kiln_tensor* a,
                                  const kiln_tensor* a_scales, const kiln_tensor* b,
                                  const kiln_tensor* b_scales, const kiln_tensor* d,
                                  const kiln_tensor* groups, kiln_group_layout layout,
                                  int64_t expected_m, const kiln_launch_options* options) {
  return Boundary([&] {
    return LaunchGrouped(client, "fp8", layout, expected_m, {a, b, d},
                         {a, a_scales, b, b_scales, d, groups}, options);
  });
}

kiln_status kiln_bf16_grouped_gemm(kiln_client* client, const kiln_tensor* a, const kiln_tensor* b,
                                   const kiln_tensor* d, const kiln_tensor* groups,
                                   kiln_group_layout layout, int64_t expected_m,
                                   const kiln_launch_options* options) {
  return Boundary([&] {
    return LaunchGrouped(client, "bf16", layout, expected_m, {a, b, d}, {a, b, d, groups}, options);
  });
}

kiln_status kiln_hc_prenorm_gemm(kiln_client* client, const kiln_tensor* a, const kiln_tensor* b,
                                 const kiln_tensor* d, const kiln_tensor* square_sums,
                                 const kiln_launch_options* options) {
  return Boundary([&] {
    return LaunchForm(client, {"hc-prenorm", "tf32"}, {a, b, d}, {a, b, d, square_sums}, options);
  });
}

}  // extern "C"
}  // namespace kiln::client
