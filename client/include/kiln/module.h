/* Your own CUDA kernels, compiled and cached by the daemon. The rules of kiln.h hold here too. */
#ifndef KILN_MODULE_H_
#define KILN_MODULE_H_

#include "kiln/kiln.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Compiling ---- */

typedef struct kiln_header {
  const char* name; /* As an #include spells it. */
  const char* content;
} kiln_header;

/* Only `text` is required. Each list ends with a null string, or a header with a null name. */
typedef struct kiln_source {
  size_t struct_size;
  const char* text;
  const char* file_name; /* For diagnostics. Default: "kernel.cu". */
  const kiln_header* headers;
  const char* const* kernels;   /* Such as "reduce<float, 256>". Default: all but templates. */
  const char* const* defines;   /* "NAME" or "NAME=VALUE". */
  const char* const* options;   /* Such as "--use_fast_math". */
  const char* const* libraries; /* Header libraries that the daemon's operator has registered. */
  const char* arch;             /* A target such as "sm_100a". Default: the current GPU's own. */
} kiln_source;

typedef struct kiln_module kiln_module;
typedef struct kiln_kernel kiln_kernel; /* Lives as long as its module. */

/* Compiles for the current context's GPU and loads the result there, under either miss policy. A
 * source that does not compile is KILN_COMPILE_FAILED, with the compiler's log as the message.
 * With `source->arch` it needs no driver, and the first launch in each context loads the result. */
kiln_status kiln_compile(kiln_client* client, const kiln_source* source, kiln_module** module);

/* Frees the handles. The code stays loaded, and graphs valid, until the client is destroyed. */
void kiln_module_destroy(kiln_module* module);

/* The compiler's warnings. */
const char* kiln_module_log(const kiln_module* module);

typedef struct kiln_module_info {
  size_t struct_size;
  const char* compiler; /* The back end that built it, such as "nvrtc" or "nvcc". */
  const char* arch;
  const void* cubin; /* Lives as long as the module. */
  size_t cubin_bytes;
} kiln_module_info;

kiln_status kiln_module_get_info(const kiln_module* module, kiln_module_info* info);

/* The kernels in the order that the source named them, else by name; null past the last. */
const kiln_kernel* kiln_module_kernel_at(const kiln_module* module, size_t index);

/* By either name in kiln_kernel_info. A null `name` finds a module's only kernel. */
kiln_status kiln_module_find_kernel(const kiln_module* module, const char* name,
                                    const kiln_kernel** kernel);

typedef struct kiln_kernel_info {
  size_t struct_size;
  const char* name; /* As kiln_source.kernels spelled it, else the lowered name. */
  const char* lowered_name;
  const uint32_t* parameter_bytes;
  size_t parameter_count;
  int32_t registers;
  int32_t spill_bytes;
  int32_t static_shared_bytes;
} kiln_kernel_info;

kiln_status kiln_kernel_get_info(const kiln_kernel* kernel, kiln_kernel_info* info);

/* ---- Launching ---- */

/* A zero is 1, but for `grid[0]`: a grid of no blocks is success, with no launch. */
typedef struct kiln_launch_shape {
  size_t struct_size;
  uint32_t grid[3]; /* In blocks, not clusters. */
  uint32_t block[3];
  uint32_t cluster[3];
  uint32_t shared_bytes; /* Dynamic; up to all that the GPU has. */
} kiln_launch_shape;

/* The bytes of one parameter, in host memory. For a pointer, `data` points at the pointer. */
typedef struct kiln_argument {
  const void* data;
  size_t size;
} kiln_argument;

/* Checks the number and sizes of the arguments against the kernel's, and launches it. The module's
 * client must be alive. The first launch in another context of the same architecture loads the
 * module there, as the miss policy allows; later ones make no allocation or sync.
 *
 * With KILN_LAUNCH_PDL, the kernel must itself wait for its predecessor. */
kiln_status kiln_kernel_launch(const kiln_kernel* kernel, const kiln_launch_shape* shape,
                               const kiln_argument* arguments, size_t argument_count,
                               const kiln_launch_options* options);

/* The argument for a `const __grid_constant__ CUtensorMap` parameter. */
typedef struct kiln_tensor_map {
  uint64_t opaque[16];
} kiln_tensor_map;

/* Describes `tensor`, whose last axis is contiguous, to TMA. `box` has an extent for each axis, in
 * the tensor's order. `swizzle_bytes` is 0, 32, 64 or 128. Reads out of bounds give zeros. */
kiln_status kiln_tensor_map_encode(const kiln_tensor* tensor, const uint32_t* box,
                                   uint32_t swizzle_bytes, kiln_tensor_map* map);

#ifdef __cplusplus
}
#endif

#endif /* KILN_MODULE_H_ */
