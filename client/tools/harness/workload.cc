#include "client/tools/harness/workload.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "client/tools/harness/cuda_calls.h"
#include "client/tools/support/key.h"

namespace kiln::tools::harness {
namespace {

using Order = MatrixBatch::Order;

constexpr int64_t kScaleBlock = 128;
constexpr int64_t kGroupAlignment = 128;
constexpr int64_t kPitchAlignment = 16;
constexpr int64_t kOutputPitchBytes = 16;
constexpr int64_t kRotationBytes = int64_t{256} << 20;
constexpr int64_t kMaxCopies = 32;
// This is far past any GPU's memory, and far from overflow.
constexpr double kMaxElements = 1e13;

// Besides "groups", a product's operands are among these. Returns null for any other name.
MatrixBatch Workload::*MatrixNamed(std::string_view name) {
  static const std::map<std::string_view, MatrixBatch Workload::*> kMatrices = {
      {"a", &Workload::a},
      {"a_scales", &Workload::a_scales},
      {"b", &Workload::b},
      {"b_scales", &Workload::b_scales},
      {"c", &Workload::c},
      {"d", &Workload::d},
      {"square_sums", &Workload::square_sums}};
  const auto found = kMatrices.find(name);
  return found == kMatrices.end() ? nullptr : found->second;
}

std::optional<kiln_dtype> OperandType(const kiln_op& op, std::string_view name) {
  for (const kiln_operand& operand : std::span(op.operands, op.operand_count)) {
    if (operand.name == name) return static_cast<kiln_dtype>(operand.dtype);
  }
  return {};
}

bool IsProduct(const kiln_op& op) {
  const auto is_known = [](std::string_view name) {
    return MatrixNamed(name) != nullptr || name == "groups";
  };
  return op.scalar_count == 0 && OperandType(op, "a") && OperandType(op, "b") &&
         OperandType(op, "d") &&
         std::ranges::all_of(std::span(op.operands, op.operand_count), is_known,
                             &kiln_operand::name);
}

std::vector<Group> SpreadRows(int64_t m, int64_t count, const std::string& layout) {
  const bool contiguous = layout == "index" || layout == "prefix-sum";
  const int64_t unit = contiguous ? kGroupAlignment : 1;
  const auto start = [&](int64_t g) { return std::min(m, CeilDiv(m, unit) * g / count * unit); };
  std::vector<Group> groups;
  groups.reserve(count);
  for (int64_t g = 0; g < count; ++g) {
    groups.push_back(layout == "counts" ? Group{g, g, 0, m}
                                        : Group{g, 0, start(g), start(g + 1) - start(g)});
  }
  return groups;
}

template <typename T>
absl::Status UploadGroups(Workload& w, kiln_dtype dtype) {
  std::vector<T> values;
  for (const Group& group : w.groups) {
    if (w.key.group_layout() == "index") {
      values.insert(values.end(), group.rows, group.weights);
    } else {
      // A masked group starts at row 0, so its end is its count.
      values.push_back(group.rows + (w.key.group_layout() == "sizes" ? 0 : group.first_row));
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
  const int64_t b_batches = OperandType(*w.op, "groups") ? w.key.groups() : 0;
  const auto order = [](bool k_major) { return k_major ? Order::kRowMajor : Order::kColumnMajor; };

  w.a = MatrixBatch::Of(OperandType(*w.op, "a").value(), batches, rows, k,
                        order(w.key.layout().starts_with('n')), kPitchAlignment);
  w.b = MatrixBatch::Of(OperandType(*w.op, "b").value(), b_batches, n, k,
                        order(w.key.layout().ends_with('t')), kPitchAlignment);
  w.copies = static_cast<int>(
      std::min(CeilDiv(kRotationBytes, std::max<int64_t>(w.b.bytes(), 1)), kMaxCopies));
  KILN_RETURN_IF_ERROR(w.a.Randomise(*w.device, Role::kA));
  KILN_RETURN_IF_ERROR(w.b.Randomise(*w.device, Role::kB, w.copies));
  if (!OperandType(*w.op, "a_scales")) return absl::OkStatus();

  const int64_t k_blocks = CeilDiv(k, kScaleBlock);
  w.a_scales = MatrixBatch::Of(KILN_FP32, batches, rows, k_blocks, Order::kColumnMajor, 4);
  w.b_scales =
      MatrixBatch::Of(KILN_FP32, b_batches, CeilDiv(n, kScaleBlock), k_blocks, Order::kRowMajor, 1);
  KILN_RETURN_IF_ERROR(w.a_scales.Randomise(*w.device, Role::kAScales));
  return w.b_scales.Randomise(*w.device, Role::kBScales, w.copies);
}

absl::Status MakeOutputs(Workload& w, int splits) {
  const kiln_dtype dtype = OperandType(*w.op, "d").value();
  // An op that gives sums of squares reads the number of partial sums off its outputs' first axis.
  const bool has_partial_sums = OperandType(*w.op, "square_sums").has_value();
  w.d = MatrixBatch::Of(dtype, has_partial_sums && splits > 1 ? splits : w.a.batches, w.a.rows,
                        w.b.rows, Order::kRowMajor, kOutputPitchBytes / ElementBytes(dtype));
  if (OperandType(*w.op, "c")) {
    w.c = w.d;
    KILN_RETURN_IF_ERROR(w.c.Randomise(*w.device, Role::kC));
  }
  if (has_partial_sums) {
    w.square_sums = MatrixBatch::Of(KILN_FP32, 0, splits, w.a.rows, Order::kRowMajor, 1);
    KILN_ASSIGN_OR_RETURN(w.square_sums.memory, Device::Allocate(w.square_sums.bytes()));
  }
  KILN_ASSIGN_OR_RETURN(w.d.memory, w.device->Scratch(w.d.bytes()));
  return absl::OkStatus();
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

absl::StatusOr<std::shared_ptr<const kiln_op>> OpenProduct(kiln_client* client,
                                                           const v1::RequestKey& key) {
  const kiln_op* opened = nullptr;
  KILN_RETURN_IF_ERROR(
      KilnStatus(kiln_op_open(client, key.op().c_str(), FormatParameters(key).c_str(), &opened)));
  std::shared_ptr<const kiln_op> op(opened, kiln_op_close);
  if (IsProduct(*op)) return op;
  return absl::UnimplementedError(absl::StrCat("there is no reference to check ", key.op(),
                                               " against: this command runs only matrix products. "
                                               "kiln.op and kiln_op_launch launch any family"));
}

absl::StatusOr<Workload> Workload::Create(Device& device, kiln_client* client,
                                          const v1::RequestKey& key, int splits) {
  const auto [m, n, k] =
      std::tuple<double, double, double>(key.shape().m(), key.shape().n(), key.shape().k());
  const bool masked = key.group_layout() == "counts";
  const auto count = static_cast<double>(key.groups());
  if ((masked ? count : 1) * m * (k + n * splits) + count * n * k > kMaxElements) {
    return absl::ResourceExhaustedError("the operands are too large for the GPU's memory");
  }

  Workload w = {.device = &device, .key = key};
  KILN_ASSIGN_OR_RETURN(w.op, OpenProduct(client, key));
  w.groups = SpreadRows(key.shape().m(), key.groups(), key.group_layout());
  // Engines leave a masked group room for more rows than they expect.
  const int64_t capacity = RoundUp(2 * key.shape().m() + 1, kGroupAlignment);
  KILN_RETURN_IF_ERROR(masked ? MakeInputs(w, key.groups(), capacity)
                              : MakeInputs(w, 0, key.shape().m()));
  KILN_RETURN_IF_ERROR(MakeOutputs(w, splits));
  if (const std::optional<kiln_dtype> dtype = OperandType(*w.op, "groups")) {
    KILN_RETURN_IF_ERROR(dtype == KILN_INT64 ? UploadGroups<int64_t>(w, *dtype)
                                             : UploadGroups<int32_t>(w, *dtype));
  }
  return w;
}

absl::Status Workload::Launch(kiln_client* client, int copy, uint32_t flags) const {
  if (key.batch_invariant()) flags |= KILN_LAUNCH_BATCH_INVARIANT;
  if (key.zero_padding()) flags |= KILN_LAUNCH_ZERO_PADDING;
  // An expected M of 0 would stand for all the rows that a masked group has room for.
  const kiln_launch_options options = {sizeof(options), device->stream(), flags, key.sm_count(),
                                       std::max<int64_t>(key.shape().m(), 1)};
  std::vector<kiln_tensor> views(op->operand_count, group_tensor);
  std::vector<const kiln_tensor*> operands;
  for (size_t i = 0; i < views.size(); ++i) {
    if (const auto matrix = MatrixNamed(op->operands[i].name)) {
      const MatrixBatch& batch = this->*matrix;
      views[i] = batch.View(&batch == &b || &batch == &b_scales ? copy : 0);
    }
    operands.push_back(&views[i]);
  }
  return KilnStatus(
      kiln_op_launch(client, op.get(), operands.data(), operands.size(), nullptr, 0, &options));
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
