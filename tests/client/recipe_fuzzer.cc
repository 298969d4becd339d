// Whatever recipe is accepted must be safe to launch.

#include <vector>

#include "client/lib/device.h"
#include "client/lib/message.h"
#include "client/lib/recipe.h"
#include "tests/fake_driver/state.h"

namespace kiln::client {

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto message = Unpack<Kiln__V1__Recipe>(kiln__v1__recipe__descriptor, {data, size});
  Recipe recipe;
  if (message == nullptr || !recipe.Parse(*message).ok()) return 0;

  const Driver* driver = nullptr;
  ContextId context = 0;
  if (!Driver::Open(&driver).ok() || !CurrentContextId(*driver, nullptr, nullptr, context).ok()) {
    std::abort();
  }
  CUmod_st module = {context};
  CUfunc_st function = {&module, "kernel", {{0, recipe.launches()[0].argument_bytes()}}};
  for (KernelLaunch& launch : recipe.launches()) launch.SetFunction(&function);

  // Operands of the types that the recipe asks for, so that evaluation is reached.
  std::vector<kiln_tensor> tensors(message->n_operands);
  std::vector<const kiln_tensor*> operands;
  for (kiln_tensor& tensor : tensors) {
    const Kiln__V1__Operand& wanted = *message->operands[operands.size()];
    tensor = {reinterpret_cast<void*>(0x1000),
              static_cast<int32_t>(wanted.type),
              static_cast<int32_t>(wanted.min_rank),
              {128, 256, 128, 128},
              {512, 1, 128, 1}};
    operands.push_back(&tensor);
  }
  const std::vector<double> scalars(message->n_scalars, 3);
  static_cast<void>(recipe.Launch(*driver, {operands, scalars}, nullptr, KILN_LAUNCH_PDL));
  return 0;
}

}  // namespace kiln::client
