// The general form of a launch: any family by name, as the daemon describes it.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "client/lib/abi.h"
#include "client/lib/client.h"
#include "client/lib/tensor.h"

namespace kiln::client {
namespace {

// This stands behind a kiln_op, whose names point into the daemon's reply.
class Op : public kiln_op {
 public:
  explicit Op(Unpacked<Kiln__V1__OpenResponse> reply)
      : kiln_op{}, reply_(std::move(reply)), problem_(*reply_->key) {
    const Kiln__V1__Signature& signature = *reply_->signature;
    for (const auto* operand : std::span(signature.operands, signature.n_operands)) {
      operands_.push_back({operand->name, operand->type, operand->optional, operand->written});
    }
    for (const auto* scalar : std::span(signature.scalars, signature.n_scalars)) {
      scalars_.push_back(scalar->name);
    }
    static_cast<kiln_op&>(*this) = {&problem_.get(),
                                    operands_.data(),
                                    operands_.size(),
                                    scalars_.data(),
                                    scalars_.size(),
                                    signature.workspace_bytes,
                                    signature.workspace_bytes_per_m};
  }

  // Returns 0 for operands that do not have an M, which the recipe then refuses by name.
  int64_t MOf(Operands given) const {
    const size_t index = reply_->signature->m_operand;
    const int64_t axis = reply_->signature->m_axis;
    const kiln_tensor* tensor = index < given.size() ? given[index] : nullptr;
    if (tensor == nullptr || tensor->rank <= axis || tensor->rank > KILN_MAX_RANK) return 0;
    return std::max<int64_t>(Extent(*tensor, static_cast<int>(axis)), 0);
  }

 private:
  const Unpacked<Kiln__V1__OpenResponse> reply_;
  const OwnedProblem problem_;
  std::vector<kiln_operand> operands_;
  std::vector<const char*> scalars_;
};

Status OpenOp(kiln_client* client, const char* name, const char* parameters, const kiln_op** op) {
  KILN_TRY(CheckNotNull("op", op));
  *op = nullptr;
  KILN_TRY(CheckNotNull("client", client));
  KILN_TRY(CheckNotNull("name", name));
  const kiln_problem problem = {.op = name, .parameters = parameters};
  KeyMessage message({problem}, 0);
  Kiln__V1__OpenRequest request = KILN__V1__OPEN_REQUEST__INIT;
  request.key = &message.key;
  Unpacked<Kiln__V1__OpenResponse> reply;
  KILN_TRY(client->channel().Call("/kiln.v1.Kernels/Open", request.base,
                                  kiln__v1__open_response__descriptor, reply));
  if (reply->key == nullptr || reply->signature == nullptr) {
    return Error(KILN_INTERNAL, "kilnd's reply lacks a key or a signature");
  }
  *op = new Op(std::move(reply));
  return {};
}

Status LaunchOp(kiln_client* client, const kiln_op* op, const Arguments& arguments,
                const kiln_launch_options* given_options) {
  KILN_TRY(CheckNotNull("client", client));
  KILN_TRY(CheckNotNull("op", op));
  if (!arguments.operands.empty()) KILN_TRY(CheckNotNull("operands", arguments.operands.data()));
  if (!arguments.scalars.empty()) KILN_TRY(CheckNotNull("scalars", arguments.scalars.data()));
  kiln_launch_options options;
  KILN_TRY(ReadLaunchOptions(given_options, options));
  int64_t m = static_cast<const Op*>(op)->MOf(arguments.operands);
  if (options.expected_m > 0) m = std::min(m, options.expected_m);
  return client->Launch(*op->problem, m, arguments, options);
}

}  // namespace

extern "C" {

kiln_status kiln_op_open(kiln_client* client, const char* name, const char* parameters,
                         const kiln_op** op) {
  return Boundary([&] { return OpenOp(client, name, parameters, op); });
}

void kiln_op_close(const kiln_op* op) { delete static_cast<const Op*>(op); }

kiln_status kiln_op_launch(kiln_client* client, const kiln_op* op,
                           const kiln_tensor* const* operands, size_t operand_count,
                           const double* scalars, size_t scalar_count,
                           const kiln_launch_options* options) {
  return Boundary([&] {
    return LaunchOp(client, op, {{operands, operand_count}, {scalars, scalar_count}}, options);
  });
}

}  // extern "C"
}  // namespace kiln::client
