#pragma once

#include "client/lib/device.h"
#include "kiln/module.h"

// Drivers up to CUDA 13.1 may mark the map of a tensor under 128 KiB as that of a large one, and
// Blackwell's TMA can then fault on an address outside it. CUTLASS and Triton clear the same bit.
namespace kiln::client {

bool IsWronglyMarkedLarge(const kiln_tensor& tensor, const kiln_tensor_map& map);

// Leaves `map` alone on other GPUs and drivers, where the bit may mean something else.
void ClearLargeMark(const Device& device, kiln_tensor_map& map);

}  // namespace kiln::client
