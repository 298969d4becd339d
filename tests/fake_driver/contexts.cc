#include "tests/fake_driver/state.h"

namespace kiln::fake {
namespace {

thread_local std::vector<CUcontext> context_stack;

CUcontext TopContext() { return context_stack.empty() ? nullptr : context_stack.back(); }

}  // namespace

uint64_t CurrentContextId() { return TopContext() != nullptr ? TopContext()->id : 0; }

extern "C" {

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = TopContext();
  return Locked()->initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!context_stack.empty()) context_stack.pop_back();
  if (context != nullptr) context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (context != nullptr) *context = TopContext();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  const Locked state;
  if (!state->initialised) return CUDA_ERROR_NOT_INITIALIZED;
  if (CurrentContextId() == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *device = TopContext()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {  // NOLINT(google-runtime-int)
  const Locked state;
  *id = context != nullptr ? context->id : CurrentContextId();
  return *id != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

// Hands out a destroyed context's handle again, as the real driver's allocator may.
#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned /*flags*/,
                     CUdevice device) {
#else
CUresult cuCtxCreate(CUcontext* context, unsigned /*flags*/, CUdevice device) {
#endif
  const Locked state;
  if (!state->initialised) return CUDA_ERROR_NOT_INITIALIZED;
  if (state->contexts.empty() || state->contexts.back().id != 0) state->contexts.emplace_back();
  *context = &state->contexts.back();
  **context = {device, ++state->last_context_id};
  return cuCtxPushCurrent(*context);
}

CUresult cuCtxDestroy(CUcontext context) {
  const Locked state;
  context->id = 0;
  if (TopContext() == context) context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const Locked state;
  if (!state->initialised) return CUDA_ERROR_NOT_INITIALIZED;
  CUctx_st& primary = state->primary_contexts[device];
  if (primary.retains == 0) primary = {device, ++state->last_context_id};
  ++primary.retains;
  *context = &primary;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  const Locked state;
  CUctx_st& primary = state->primary_contexts[device];
  if (primary.retains == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--primary.retains == 0) primary.id = 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  const Locked state;
  *flags = 0;
  *active = state->primary_contexts[device].retains > 0 ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  const Locked state;
  if (CurrentContextId() == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *stream = &state->streams.emplace_back(CUstream_st{TopContext()});
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream /*stream*/) { return CUDA_SUCCESS; }

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  const Locked state;
  for (const CUstream_st& known : state->streams) {
    *context = known.context;
    if (&known == stream) return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(current, *mode);
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace kiln::fake
