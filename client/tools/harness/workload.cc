#include "client/tools/harness/workload.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace kiln::tools::harness {
namespace {

using Order = MatrixBatch::Order;

constexpr int64_t kScaleBlock = 128;
constexpr int64_t kGroupAlignment = 128;
constexpr int64_t kPitchAlignment = 16;
constexpr int64_t kOutputPitchBytes = 16;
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
      {"square_sums", &Workload::square_sums},
      {"x", &Workload::a},
      {"x_scales", &Workload::a_scales},
      {"weights", &Workload::b},
      {"weight_scales", &Workload::b_scales},
      {"out", &Workload::d}};
  const auto found = kMatrices.find(name);
  return found == kMatrices.end() ? nullptr : found->second;
}

std::optional<kiln_dtype> TypeOf(const kiln_op& op, MatrixBatch Workload::*matrix) {
  for (const kiln_operand& operand : std::span(op.operands, op.operand_count)) {
    if (MatrixNamed(operand.name) == matrix) return static_cast<kiln_dtype>(operand.dtype);
  }
  return {};
}

// Each of its groups has all M rows, and is the second axis of A, its scales and D.
bool IsBatched(const v1::RequestKey& key) { return key.op() == "batched"; }

bool IsProduct(const kiln_op& op) {
  const auto is_known = [](std::string_view name) {
    return MatrixNamed(name) != nullptr || name == "groups";
  };
  return op.scalar_count == 0 && TypeOf(op, &Workload::a) && TypeOf(op, &Workload::b) &&
         TypeOf(op, &Workload::d) &&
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
  KILN_ASSIGN_OR_RETURN(w.group_memory, w.device->Upload(std::as_bytes(std::span(values))));
  w.group_tensor = {w.group_memory.get(), dtype, 1, {static_cast<int64_t>(values.size())}, {1}};
  return absl::OkStatus();
}

// A, and so its scales and D, has `batches` matrices of `rows` rows.
absl::Status MakeInputs(Workload& w, int64_t batches, int64_t rows) {
  const int64_t n = w.key.shape().n();
  const int64_t k = w.key.shape().k();
  const int64_t b_batches = OperandType(*w.op, "groups") || IsBatched(w.key) ? w.key.groups() : 0;
  const auto order = [](bool k_major) { return k_major ? Order::kRowMajor : Order::kColumnMajor; };

  w.a = MatrixBatch::Of(TypeOf(*w.op, &Workload::a).value(), batches, rows, k,
                        order(w.key.layout().starts_with('n')), kPitchAlignment);
  w.b = MatrixBatch::Of(TypeOf(*w.op, &Workload::b).value(), b_batches, n, k,
                        order(w.key.layout().ends_with('t')), kPitchAlignment);
  w.RotateOver(w.b.bytes());
  KILN_RETURN_IF_ERROR(w.a.Randomise(*w.device, Role::kA));
  KILN_RETURN_IF_ERROR(w.b.Randomise(*w.device, Role::kB, w.copies));
  if (!TypeOf(*w.op, &Workload::a_scales)) return absl::OkStatus();

  const int64_t k_blocks = CeilDiv(k, kScaleBlock);
  w.a_scales = MatrixBatch::Of(KILN_FP32, batches, rows, k_blocks, Order::kColumnMajor, 4);
  w.b_scales =
      MatrixBatch::Of(KILN_FP32, b_batches, CeilDiv(n, kScaleBlock), k_blocks, Order::kRowMajor, 1);
  KILN_RETURN_IF_ERROR(w.a_scales.Randomise(*w.device, Role::kAScales));
  return w.b_scales.Randomise(*w.device, Role::kBScales, w.copies);
}

absl::Status MakeOutputs(Workload& w, int splits) {
  const kiln_dtype dtype = TypeOf(*w.op, &Workload::d).value();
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

}  // namespace

absl::StatusOr<std::shared_ptr<const kiln_op>> OpenProduct(kiln_client* client,
                                                           const v1::RequestKey& key) {
  KILN_ASSIGN_OR_RETURN(std::shared_ptr<const kiln_op> op, OpenOp(client, key));
  if (IsProduct(*op)) return op;
  return absl::UnimplementedError(
      absl::StrCat("there is no reference to check ", key.op(),
                   " against: kiln.op and kiln_op_launch launch any family"));
}

absl::StatusOr<Workload> Workload::Create(Device& device, kiln_client* client,
                                          const v1::RequestKey& key, int splits) {
  const auto [m, n, k] =
      std::tuple<double, double, double>(key.shape().m(), key.shape().n(), key.shape().k());
  const bool masked = key.group_layout() == "counts";
  const auto count = static_cast<double>(key.groups());
  if ((masked || IsBatched(key) ? count : 1) * m * (k + n * splits) + count * n * k >
      kMaxElements) {
    return absl::ResourceExhaustedError("the operands are too large for the GPU's memory");
  }

  Workload w = {{&device}, key};
  KILN_ASSIGN_OR_RETURN(w.op, OpenProduct(client, key));
  w.groups =
      SpreadRows(key.shape().m(), key.groups(), IsBatched(key) ? "counts" : key.group_layout());
  // Engines leave a masked group room for more rows than they expect.
  const int64_t capacity = RoundUp(2 * key.shape().m() + 1, kGroupAlignment);
  KILN_RETURN_IF_ERROR(masked ? MakeInputs(w, key.groups(), capacity)
                              : MakeInputs(w, IsBatched(key) ? key.groups() : 0, key.shape().m()));
  KILN_RETURN_IF_ERROR(MakeOutputs(w, splits));
  if (const std::optional<kiln_dtype> dtype = OperandType(*w.op, "groups")) {
    KILN_RETURN_IF_ERROR(dtype == KILN_INT64 ? UploadGroups<int64_t>(w, *dtype)
                                             : UploadGroups<int32_t>(w, *dtype));
  }
  return w;
}

absl::Status Workload::Launch(kiln_client* client, int copy, uint32_t flags) const {
  std::vector<kiln_tensor> views(op->operand_count, group_tensor);
  for (size_t i = 0; i < views.size(); ++i) {
    const auto matrix = MatrixNamed(op->operands[i].name);
    if (matrix == nullptr) continue;
    const bool is_weights = matrix == &Workload::b || matrix == &Workload::b_scales;
    kiln_tensor& view = views[i] = (this->*matrix).View(is_weights ? copy : 0);
    if (IsBatched(key) && !is_weights) {
      std::swap(view.shape[0], view.shape[1]);
      std::swap(view.strides[0], view.strides[1]);
    }
  }
  return LaunchOp(*device, client, *op, key, views, flags);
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

}  // namespace kiln::tools::harness
