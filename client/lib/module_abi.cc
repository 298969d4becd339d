#include <memory>

#include "client/lib/abi.h"
#include "client/lib/small_tensor_maps.h"
#include "client/lib/tensor.h"
#include "client/lib/user_module.h"

namespace kiln::client {
namespace {

Status EncodeTensorMap(const kiln_tensor* tensor, const uint32_t* box, uint32_t swizzle_bytes,
                       kiln_tensor_map* map) {
  constexpr uint32_t kL2PromotionBytes = 256;
  KILN_TRY(CheckTensor("tensor", tensor, 1, KILN_MAX_RANK));
  KILN_TRY(CheckNotNull("box", box));
  KILN_TRY(CheckNotNull("map", map));
  if (Stride(*tensor, 0) != 1 && Extent(*tensor, 0) > 1) {
    return Error(KILN_INVALID_ARGUMENT, "tensor's last axis must be contiguous, but has stride ",
                 Stride(*tensor, 0));
  }
  std::array<uint32_t, KILN_MAX_RANK> inner_first_box{};
  std::array<cuuint64_t, KILN_MAX_RANK> extents{};
  std::array<cuuint64_t, KILN_MAX_RANK> stride_bytes{};
  for (int axis = 0; axis < tensor->rank; ++axis) {
    inner_first_box[axis] = box[tensor->rank - 1 - axis];
    extents[axis] = Extent(*tensor, axis);
    stride_bytes[axis] = static_cast<cuuint64_t>(Stride(*tensor, axis)) * DtypeBytes(tensor->dtype);
  }
  TensorMapFormat format;
  KILN_TRY(format.Set(tensor->dtype, tensor->rank, inner_first_box.data(), swizzle_bytes,
                      kL2PromotionBytes));
  const Driver* driver = nullptr;
  ContextId context = 0;
  KILN_TRY(Driver::Open(&driver));
  KILN_TRY(CurrentContextId(*driver, nullptr, tensor->data, context));
  KILN_TRY(format.Encode(*driver, tensor->data, extents.data(), &stride_bytes[1], map));
  if (!IsWronglyMarkedLarge(*tensor, *map)) return {};
  Device device;
  KILN_TRY(device.Query(*driver));
  ClearLargeMark(device, *map);
  return {};
}

}  // namespace

extern "C" {

kiln_status kiln_compile(kiln_client* client, const kiln_source* source, kiln_module** module) {
  return Boundary([&]() -> Status {
    kiln_source read_source;
    KILN_TRY(CheckNotNull("module", module));
    *module = nullptr;
    KILN_TRY(CheckNotNull("client", client));
    KILN_TRY(ReadRequiredStruct("source", source, read_source));
    auto compiled = std::make_unique<kiln_module>(*client);
    KILN_TRY(compiled->Compile(read_source));
    *module = compiled.release();
    return {};
  });
}

void kiln_module_destroy(kiln_module* module) { delete module; }

const char* kiln_module_log(const kiln_module* module) {
  return module != nullptr ? module->log() : "";
}

kiln_status kiln_module_get_info(const kiln_module* module, kiln_module_info* info) {
  return Boundary([&] {
    KILN_TRY(CheckNotNull("module", module));
    const Kiln__V1__Artifact& artifact = module->artifact();
    const kiln_module_info known = {.compiler = artifact.metadata->compiler,
                                    .arch = artifact.metadata->arch,
                                    .cubin = artifact.cubin.data,
                                    .cubin_bytes = artifact.cubin.len};
    return WriteStruct("info", known, info);
  });
}

const kiln_kernel* kiln_module_kernel_at(const kiln_module* module, size_t index) {
  return module != nullptr && index < module->kernels().size() ? &module->kernels()[index]
                                                               : nullptr;
}

kiln_status kiln_module_find_kernel(const kiln_module* module, const char* name,
                                    const kiln_kernel** kernel) {
  return Boundary([&] {
    KILN_TRY(CheckNotNull("module", module));
    KILN_TRY(CheckNotNull("kernel", kernel));
    return module->FindKernel(name, *kernel);
  });
}

kiln_status kiln_kernel_get_info(const kiln_kernel* kernel, kiln_kernel_info* info) {
  return Boundary([&] {
    KILN_TRY(CheckNotNull("kernel", kernel));
    const Kiln__V1__CompiledKernel& compiled = *kernel->compiled;
    const kiln_kernel_info known = {
        .name = compiled.name,
        .lowered_name = compiled.lowered_name,
        .parameter_bytes = compiled.parameter_bytes,
        .parameter_count = compiled.n_parameter_bytes,
        .registers = compiled.registers,
        .spill_bytes = compiled.spill_bytes,
        .static_shared_bytes = compiled.static_shared_bytes,
    };
    return WriteStruct("info", known, info);
  });
}

kiln_status kiln_kernel_launch(const kiln_kernel* kernel, const kiln_launch_shape* shape,
                               const kiln_argument* arguments, size_t argument_count,
                               const kiln_launch_options* options) {
  return Boundary([&] {
    kiln_launch_shape read_shape;
    kiln_launch_options read_options;
    KILN_TRY(CheckNotNull("kernel", kernel));
    if (argument_count > 0) KILN_TRY(CheckNotNull("arguments", arguments));
    KILN_TRY(ReadRequiredStruct("shape", shape, read_shape));
    KILN_TRY(ReadLaunchOptions(options, read_options));
    return kernel->module->Launch(*kernel, read_shape, {arguments, argument_count}, read_options);
  });
}

kiln_status kiln_tensor_map_encode(const kiln_tensor* tensor, const uint32_t* box,
                                   uint32_t swizzle_bytes, kiln_tensor_map* map) {
  return Boundary([&] { return EncodeTensorMap(tensor, box, swizzle_bytes, map); });
}

}  // extern "C"
}  // namespace kiln::client
