#include <cstdio>
#include <cstdlib>
#include <utility>

#include "tests/fake_driver/state.h"

namespace kiln::fake {
extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const Locked state;
  if (CurrentContextId() == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (const CUresult fault = std::exchange(state->next_load_result, CUDA_SUCCESS)) return fault;
  const auto kernels = ReadKernels(image);
  if (!kernels) return CUDA_ERROR_INVALID_IMAGE;
  *module = &state->modules.emplace_back(CUmod_st{CurrentContextId()});
  for (const auto& [name, parameters] : *kernels) {
    (*module)->functions[name] = {*module, name, parameters};
  }
  ++state->counts.module_loads;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  const Locked state;
  if (module->context_id == 0 || module->context_id != CurrentContextId()) {
    // The real driver may crash on a stale module, and callers ignore this function's result.
    std::fputs("fake driver: unloading a module that the current context lacks\n", stderr);
    std::abort();
  }
  module->context_id = 0;
  ++state->counts.module_unloads;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const auto found = module->functions.find(name);
  if (found == module->functions.end()) return CUDA_ERROR_NOT_FOUND;
  *function = &found->second;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*function*/) {
  *value = 0;
  return attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  const Locked state;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      if (value > MaxSharedBytes()) return CUDA_ERROR_INVALID_VALUE;
      function->max_dynamic_shared_bytes = value;
      return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      function->carveout = value;
      return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      function->large_clusters = value != 0;
      return CUDA_SUCCESS;
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  if (index >= function->parameters.size()) return CUDA_ERROR_INVALID_VALUE;
  *offset = function->parameters[index].offset;
  *size = function->parameters[index].size;
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace kiln::fake
