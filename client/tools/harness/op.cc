#include "client/tools/harness/op.h"

#include <algorithm>
#include <vector>

#include "base/status_macros.h"
#include "client/tools/support/key.h"

namespace kiln::tools::harness {
namespace {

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

absl::StatusOr<OwnedClient> CreateClient(const std::string& socket, const v1::RequestKey& key) {
  const kiln_client_options options = {.struct_size = sizeof(options),
                                       .socket = socket.c_str(),
                                       .compiler = key.compiler().c_str(),
                                       .force_tile = key.force_tile().c_str()};
  kiln_client* client = nullptr;
  KILN_RETURN_IF_ERROR(KilnStatus(kiln_client_create(&options, &client)));
  return OwnedClient(client, kiln_client_destroy);
}

absl::StatusOr<std::shared_ptr<const kiln_op>> OpenOp(kiln_client* client,
                                                      const v1::RequestKey& key) {
  const kiln_op* op = nullptr;
  KILN_RETURN_IF_ERROR(
      KilnStatus(kiln_op_open(client, key.op().c_str(), FormatParameters(key).c_str(), &op)));
  return std::shared_ptr<const kiln_op>(op, kiln_op_close);
}

std::optional<kiln_dtype> OperandType(const kiln_op& op, std::string_view name) {
  for (const kiln_operand& operand : std::span(op.operands, op.operand_count)) {
    if (operand.name == name) return static_cast<kiln_dtype>(operand.dtype);
  }
  return {};
}

absl::Status LaunchOp(const Device& device, kiln_client* client, const kiln_op& op,
                      const v1::RequestKey& key, std::span<const kiln_tensor> operands,
                      uint32_t flags) {
  if (key.batch_invariant()) flags |= KILN_LAUNCH_BATCH_INVARIANT;
  if (key.zero_padding()) flags |= KILN_LAUNCH_ZERO_PADDING;
  // An expected M of 0 would stand for all the rows that a masked group has room for.
  const kiln_launch_options options = {sizeof(options), device.stream(), flags, key.sm_count(),
                                       std::max<int64_t>(key.shape().m(), 1)};
  std::vector<const kiln_tensor*> pointers;
  pointers.reserve(operands.size());
  for (const kiln_tensor& operand : operands) pointers.push_back(&operand);
  return KilnStatus(
      kiln_op_launch(client, &op, pointers.data(), pointers.size(), nullptr, 0, &options));
}

}  // namespace kiln::tools::harness
