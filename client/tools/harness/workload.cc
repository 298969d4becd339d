#include "client/tools/harness/workload.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/tools/harness/cuda_calls.h"

namespace kiln::tools::harness {
namespace {

using Order = MatrixBatch::Order;

constexpr int64_t kScaleBlock = 128;
constexpr int64_t kGroupAlignment = 128;
constexpr int64_t kPitchAlignment = 16;
constexpr int64_t kRotationBytes = int64_t{256} << 20;
constexpr int64_t kMaxCopies = 32;
// Far past any GPU's memory, and far from overflow.
constexpr double kMaxElements = 1e13;

absl::StatusOr<kiln_group_layout> GroupLayoutOf(const std::string& name) {
  if (name == "index") return KILN_GROUPS_INDEX;
  if (name == "prefix-sum") return KILN_GROUPS_PREFIX_SUM;
  if (name == "counts") return KILN_GROUPS_COUNTS;
  if (name == "sizes") return KILN_GROUPS_SIZES;
  if (name == "offsets") return KILN_GROUPS_OFFSETS;
  return absl::UnimplementedError(absl::StrCat("cannot run the group layout ", name));
}

std::vector<Group> SpreadRows(int64_t m, int64_t count, kiln_group_layout layout) {
  const bool contiguous = layout == KILN_GROUPS_INDEX || layout == KILN_GROUPS_PREFIX_SUM;
  const int64_t unit = contiguous ? kGroupAlignment : 1;
  const auto start = [&](int64_t g) { return std::min(m, CeilDiv(m, unit) * g / count * unit); };
  std::vector<Group> groups;
  groups.reserve(count);
  for (int64_t g = 0; g < count; ++g) {
    groups.push_back(layout == KILN_GROUPS_COUNTS ? Group{g, g, 0, m}
                                                  : Group{g, 0, start(g), start(g + 1) - start(g)});
  }
  return groups;
}

template <typename T>
absl::Status UploadGroups(Workload& w, kiln_dtype dtype) {
  std::vector<T> values;
  for (const Group& group : w.groups) {
    if (w.group_layout == KILN_GROUPS_INDEX) {
      values.insert(values.end(), group.rows, group.weights);
    } else {
      // A masked group starts at row 0, so its end is its count.
      values.push_back(group.rows + (w.group_layout == KILN_GROUPS_SIZES ? 0 : group.first_row));
    }
  }
  const size_t bytes = values.size() * sizeof(T);
  KILN_ASSIGN_OR_RETURN(w.group_memory, Device::Allocate(bytes));
  KILN_CUDA(cuMemcpyHtoDAsync, Address(w.group_memory.get()), values.data(), bytes,
            w.device->stream());
  KILN_CUDA(cuStreamSynchronize, w.device->stream());
  w.group_tensor = {w.group_memory.get(), dtype, 1, {static_cast<int64_t>(values.size())}, {1}};
  return absl::OkStatus();
}

// A, and so its scales and D, has `batches` matrices of `rows` rows.
absl::Status MakeInputs(Workload& w, int64_t batches, int64_t rows) {
  const int64_t n = w.key.shape().n();
  const int64_t k = w.key.shape().k();
  const int64_t b_batches = w.group_layout == kiln_group_layout{} ? 0 : w.key.groups();
  const bool fp8 = w.key.dtype() == "fp8";
  const kiln_dtype a_type = fp8 ? KILN_FP8_E4M3 : KILN_BF16;
  const auto order = [](bool k_major) { return k_major ? Order::kRowMajor : Order::kColumnMajor; };

  w.a = MatrixBatch::Of(a_type, batches, rows, k, order(w.key.layout().starts_with('n')),
                        kPitchAlignment);
  w.b = MatrixBatch::Of(w.key.dtype() == "tf32" ? KILN_FP32 : a_type, b_batches, n, k,
                        order(w.key.layout().ends_with('t')), kPitchAlignment);
  w.copies = static_cast<int>(
      std::min(CeilDiv(kRotationBytes, std::max<int64_t>(w.b.bytes(), 1)), kMaxCopies));
  KILN_RETURN_IF_ERROR(w.a.Randomise(*w.device, Role::kA));
  KILN_RETURN_IF_ERROR(w.b.Randomise(*w.device, Role::kB, w.copies));
  if (!fp8) return absl::OkStatus();

  const int64_t k_blocks = CeilDiv(k, kScaleBlock);
  w.a_scales = MatrixBatch::Of(KILN_FP32, batches, rows, k_blocks, Order::kColumnMajor, 4);
  w.b_scales =
      MatrixBatch::Of(KILN_FP32, b_batches, CeilDiv(n, kScaleBlock), k_blocks, Order::kRowMajor, 1);
  KILN_RETURN_IF_ERROR(w.a_scales.Randomise(*w.device, Role::kAScales));
  return w.b_scales.Randomise(*w.device, Role::kBScales, w.copies);
}

absl::Status MakeOutputs(Workload& w, int splits) {
  const bool prenorm = w.key.op() == "hc-prenorm";
  w.d = MatrixBatch::Of(w.key.out_dtype() == "fp32" ? KILN_FP32 : KILN_BF16,
                        prenorm && splits > 1 ? splits : w.a.batches, w.a.rows, w.b.rows,
                        Order::kRowMajor, prenorm ? 4 : 8);
  if (w.key.accumulate()) {
    w.c = w.d;
    KILN_RETURN_IF_ERROR(w.c.Randomise(*w.device, Role::kC));
  }
  if (prenorm) {
    w.square_sums = MatrixBatch::Of(KILN_FP32, 0, splits, w.a.rows, Order::kRowMajor, 1);
    KILN_ASSIGN_OR_RETURN(w.square_sums.memory, Device::Allocate(w.square_sums.bytes()));
  }
  KILN_ASSIGN_OR_RETURN(w.d.memory, w.device->Scratch(w.d.bytes()));
  return absl::OkStatus();
}

kiln_status CallFamily(const Workload& w, kiln_client* client, int copy,
                       const kiln_launch_options& options) {
  const kiln_tensor a = w.a.View();
  const kiln_tensor b = w.b.View(copy);
  const kiln_tensor d = w.d.View();
  const int64_t m = w.key.shape().m();
  if (w.square_sums.present()) {
    kiln_tensor sums = w.square_sums.View();
    if (d.rank == 2) sums = {sums.data, KILN_FP32, 1, {m}, {1}};
    return kiln_hc_prenorm_gemm(client, &a, &b, &d, &sums, &options);
  }
  if (w.a_scales.present()) {
    const kiln_tensor a_scales = w.a_scales.View();
    const kiln_tensor b_scales = w.b_scales.View(copy);
    if (b.rank == 2) return kiln_fp8_gemm(client, &a, &a_scales, &b, &b_scales, &d, &options);
    return kiln_fp8_grouped_gemm(client, &a, &a_scales, &b, &b_scales, &d, &w.group_tensor,
                                 w.group_layout, m, &options);
  }
  const kiln_tensor c = w.c.View();
  if (b.rank == 2)
    return kiln_bf16_gemm(client, &a, &b, w.c.present() ? &c : nullptr, &d, &options);
  return kiln_bf16_grouped_gemm(client, &a, &b, &d, &w.group_tensor, w.group_layout, m, &options);
}

absl::Status KilnStatus(kiln_status status) {
  switch (status) {
    case KILN_OK:
      return absl::OkStatus();
    case KILN_INVALID_ARGUMENT:
      return absl::InvalidArgumentError(kiln_last_error());
    case KILN_UNAVAILABLE:
    case KILN_DEADLINE_EXCEEDED:
      return absl::UnavailableError(kiln_last_error());
    case KILN_CUDA_ERROR:
      return absl::InternalError(kiln_last_error());
    default:
      return absl::FailedPreconditionError(kiln_last_error());
  }
}

}  // namespace

absl::StatusOr<Workload> Workload::Create(Device& device, const v1::RequestKey& key, int splits) {
  const auto [m, n, k] =
      std::tuple<double, double, double>(key.shape().m(), key.shape().n(), key.shape().k());
  const bool masked = key.op() == "grouped-masked";
  const auto count = static_cast<double>(key.groups());
  if ((masked ? count : 1) * m * (k + n * splits) + count * n * k > kMaxElements) {
    return absl::ResourceExhaustedError("the operands are too large for the GPU's memory");
  }

  Workload w = {.device = &device, .key = key};
  const bool grouped = key.op().starts_with("grouped");
  if (grouped) {
    KILN_ASSIGN_OR_RETURN(w.group_layout, GroupLayoutOf(key.group_layout()));
  }
  w.groups = SpreadRows(key.shape().m(), grouped ? key.groups() : 1, w.group_layout);
  // Engines leave a masked group room for more rows than they expect.
  const int64_t capacity = RoundUp(2 * key.shape().m() + 1, kGroupAlignment);
  KILN_RETURN_IF_ERROR(masked ? MakeInputs(w, key.groups(), capacity)
                              : MakeInputs(w, 0, key.shape().m()));
  KILN_RETURN_IF_ERROR(MakeOutputs(w, splits));
  if (grouped) {
    KILN_RETURN_IF_ERROR(w.group_layout == KILN_GROUPS_SIZES
                             ? UploadGroups<int64_t>(w, KILN_INT64)
                             : UploadGroups<int32_t>(w, KILN_INT32));
  }
  return w;
}

absl::Status Workload::Launch(kiln_client* client, int copy, uint32_t flags) const {
  if (key.batch_invariant()) flags |= KILN_LAUNCH_BATCH_INVARIANT;
  const kiln_launch_options options = {sizeof(options), device->stream(), flags, key.sm_count()};
  return KilnStatus(CallFamily(*this, client, copy, options));
}

double Workload::Flops() const {
  int64_t rows = 0;
  for (const Group& group : groups) rows += group.rows;
  return 2.0 * static_cast<double>(rows) * static_cast<double>(b.rows * b.columns);
}

double Workload::Bytes() const {
  int64_t bytes = 0;
  for (const Group& group : groups) {
    if (group.rows == 0) continue;
    bytes += b.rows * b.columns * ElementBytes(b.dtype) +
             group.rows * (a.columns * ElementBytes(a.dtype) + d.columns * ElementBytes(d.dtype));
  }
  return static_cast<double>(bytes);
}

absl::StatusOr<OwnedClient> CreateClient(const std::string& socket, const v1::RequestKey& key) {
  const kiln_client_options options = {.struct_size = sizeof(options),
                                       .socket = socket.c_str(),
                                       .compiler = key.compiler().c_str(),
                                       .force_tile = key.force_tile().c_str()};
  kiln_client* client = nullptr;
  KILN_RETURN_IF_ERROR(KilnStatus(kiln_client_create(&options, &client)));
  return OwnedClient(client, kiln_client_destroy);
}

}  // namespace kiln::tools::harness
