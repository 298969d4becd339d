// Opens and launches any family through libkiln, as a server does.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/tools/harness/device.h"
#include "kiln/kiln.h"
#include "kiln/v1/key.pb.h"

namespace kiln::tools::harness {

// A server launches early, on weights that no running kernel writes.
inline constexpr uint32_t kServingFlags = KILN_LAUNCH_PDL | KILN_LAUNCH_CONSTANT_WEIGHTS;

using OwnedClient = std::unique_ptr<kiln_client, void (*)(kiln_client*)>;

// Returns a client that compiles with the key's `compiler` and obeys its `force_tile`.
absl::StatusOr<OwnedClient> CreateClient(const std::string& socket, const v1::RequestKey& key);

// `key` is normalised.
absl::StatusOr<std::shared_ptr<const kiln_op>> OpenOp(kiln_client* client,
                                                      const v1::RequestKey& key);

// Returns nothing if the op has no such operand.
std::optional<kiln_dtype> OperandType(const kiln_op& op, std::string_view name);

// Queues a launch on the device's stream. `flags` are KILN_LAUNCH_*, and the key may add to them.
absl::Status LaunchOp(const Device& device, kiln_client* client, const kiln_op& op,
                      const v1::RequestKey& key, std::span<const kiln_tensor> operands,
                      uint32_t flags);

}  // namespace kiln::tools::harness
