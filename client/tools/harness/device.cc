#include "client/tools/harness/device.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "client/tools/harness/cuda_calls.h"

namespace kiln::tools::harness {

absl::StatusOr<std::unique_ptr<Device>> Device::Open() {
  KILN_RETURN_IF_ERROR(LoadDriver());
  std::unique_ptr<Device> device(new Device);
  KILN_CUDA(cuDeviceGet, &device->device_, 0);
  KILN_CUDA(cuDevicePrimaryCtxRetain, &device->context_, device->device_);
  KILN_CUDA(cuCtxSetCurrent, device->context_);
  KILN_CUDA(cuStreamCreate, &device->stream_, CU_STREAM_NON_BLOCKING);
  return device;
}

Device::~Device() {
  inputs_.clear();
  scratch_ = flush_ = {};
  if (stream_ != nullptr) Cuda().cuStreamDestroy(stream_);
  if (context_ != nullptr) Cuda().cuDevicePrimaryCtxRelease(device_);
}

absl::StatusOr<Buffer> Device::Allocate(int64_t bytes) {
  CUdeviceptr address = 0;
  const std::string call = absl::StrCat("allocating ", bytes, " bytes on the GPU");
  KILN_RETURN_IF_ERROR(
      CudaStatus(Cuda().cuMemAlloc(&address, std::max<int64_t>(bytes, 1)), call.c_str()));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): libkiln takes device addresses as pointers.
  return Buffer(reinterpret_cast<std::byte*>(address),
                [](std::byte* memory) { Cuda().cuMemFree(Address(memory)); });
}

absl::StatusOr<Buffer> Device::Upload(std::span<const std::byte> bytes) const {
  KILN_ASSIGN_OR_RETURN(Buffer memory, Allocate(std::ssize(bytes)));
  KILN_RETURN_IF_ERROR(Repeat(bytes, memory, std::ssize(bytes)));
  return memory;
}

absl::Status Device::Repeat(std::span<const std::byte> period, const Buffer& memory,
                            int64_t bytes) const {
  const CUdeviceptr start = Address(memory.get());
  KILN_CUDA(cuMemcpyHtoDAsync, start, period.data(), period.size(), stream_);
  KILN_CUDA(cuStreamSynchronize, stream_);
  for (int64_t filled = std::ssize(period); filled < bytes; filled *= 2) {
    KILN_CUDA(cuMemcpyDtoDAsync, start + filled, start, std::min(filled, bytes - filled), stream_);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Device::Arena::Reserve(int64_t wanted) {
  if (memory != nullptr && wanted <= bytes) return false;
  memory.reset();
  KILN_ASSIGN_OR_RETURN(memory, Allocate(wanted));
  bytes = wanted;
  return true;
}

absl::StatusOr<PatternBuffer> Device::RandomInput(Role role, kiln_dtype dtype, int64_t elements) {
  auto& [pattern, arena] = inputs_.try_emplace({role, dtype}, role, dtype).first->second;
  const auto period = static_cast<int64_t>(pattern.bytes().size());
  KILN_ASSIGN_OR_RETURN(const bool fresh,
                        arena.Reserve(std::max(period, elements * ElementBytes(dtype))));
  if (fresh) KILN_RETURN_IF_ERROR(Repeat(pattern.bytes(), arena.memory, arena.bytes));
  return PatternBuffer{&pattern, arena.memory};
}

void Device::DiscardInputs() {
  for (auto& [name, input] : inputs_) input.arena = {};
}

absl::StatusOr<Buffer> Device::Scratch(int64_t bytes) {
  KILN_RETURN_IF_ERROR(scratch_.Reserve(bytes).status());
  return scratch_.memory;
}

absl::Status Device::FlushCache() {
  KILN_RETURN_IF_ERROR(flush_.Reserve(int64_t{256} << 20).status());
  KILN_CUDA(cuMemsetD8Async, Address(flush_.memory.get()), 0, flush_.bytes, stream_);
  return absl::OkStatus();
}

}  // namespace kiln::tools::harness
