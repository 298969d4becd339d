/* Kiln's C ABI. Every function is thread-safe and works after fork().
 *
 * A struct that begins with `struct_size` may grow: zero it, set the size, then set what you need.
 * Zero is the default of every other field. */
#ifndef KILN_KILN_H_
#define KILN_KILN_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum kiln_status {
  KILN_OK = 0,
  KILN_INVALID_ARGUMENT = 1,  /* The message names the operand or field, and the rule. */
  KILN_UNSUPPORTED = 2,       /* This GPU, driver, toolkit or client version cannot do it. */
  KILN_UNAVAILABLE = 3,       /* No daemon answers. */
  KILN_DEADLINE_EXCEEDED = 4, /* The daemon did not answer in time. */
  KILN_NOT_PREPARED = 5,      /* Under KILN_MISS_FAIL: nothing loaded serves this launch. */
  KILN_COMPILE_FAILED = 6,
  KILN_CUDA_ERROR = 7,
  KILN_INTERNAL = 8,
  KILN_LIMIT_EXCEEDED = 9, /* One of the daemon's: its queue, a size, a compiler's memory. */
} kiln_status;

/* Why this thread's last call failed. Valid until its next call. */
const char* kiln_last_error(void);

const char* kiln_version(void);

/* ---- Clients ---- */

typedef struct kiln_client kiln_client;

/* What a launch does when its kernel is not loaded. */
typedef enum kiln_miss_policy {
  KILN_MISS_WAIT = 0, /* Fetch it, waiting up to the timeout. */
  KILN_MISS_FAIL = 1, /* Return KILN_NOT_PREPARED at once. */
} kiln_miss_policy;

typedef struct kiln_client_options {
  size_t struct_size;
  const char* socket;     /* Default: $KILN_SOCKET, else /run/kiln/kiln.sock. */
  const char* compiler;   /* "nvrtc" (default), "nvrtc-no-pch" or "nvcc". */
  const char* force_tile; /* For development. Default: $KILN_FORCE_TILE. */
  int32_t timeout_ms;     /* Of each wait on the daemon. Default: 60,000. */
  int32_t miss_policy;    /* A kiln_miss_policy. */
  /* Called on the waiting thread when nothing listens at the socket. Returns null once a daemon
   * does; otherwise why not, and the call fails with that as KILN_UNAVAILABLE. Default: none. */
  const char* (*start_daemon)(void* context);
  void* start_daemon_context;
} kiln_client_options;

/* Touches neither the daemon nor CUDA. `options` may be null. */
kiln_status kiln_client_create(const kiln_client_options* options, kiln_client** client);

/* Unloads the client's kernels: no launch or graph that uses them may remain. */
void kiln_client_destroy(kiln_client* client);

/* Counts since the client was created. */
typedef struct kiln_client_stats {
  size_t struct_size;
  uint64_t rpcs;          /* Calls to the daemon; a retried call counts once. */
  uint64_t module_loads;  /* Cubins loaded, over all contexts. */
  uint64_t launch_misses; /* Launches that found no kernel loaded: what kiln_prepare lacked. */
} kiln_client_stats;

kiln_status kiln_client_get_stats(const kiln_client* client, kiln_client_stats* stats);

/* Calls to one function of a library that Kiln stands in for. */
typedef struct kiln_call_count {
  const char* function;
  const char* reason; /* One word for why they were forwarded to that library; null if served. */
  uint64_t calls;
} kiln_call_count;

/* Adds to the counts that `kiln stats` and the daemon's metrics show. */
kiln_status kiln_report_calls(kiln_client* client, const kiln_call_count* counts, size_t size);

/* ---- Tensors and problems ---- */

typedef enum kiln_dtype {
  KILN_FP8_E4M3 = 1,
  KILN_BF16 = 2,
  KILN_FP32 = 3,
  KILN_INT32 = 4,
  KILN_INT64 = 5,
  KILN_UINT8 = 6,
} kiln_dtype;

#define KILN_MAX_RANK 4

/* A view of device memory. Strides are in elements. */
typedef struct kiln_tensor {
  void* data;
  int32_t dtype; /* A kiln_dtype. */
  int32_t rank;
  int64_t shape[KILN_MAX_RANK];
  int64_t strides[KILN_MAX_RANK];
} kiln_tensor;

/* A request key less M and the GPU. The strings are those of kiln.v1.RequestKey. `op` names the
 * family, and the fields after it are short forms of the parameters of those names. */
typedef struct kiln_problem {
  size_t struct_size;
  const char* op;
  const char* dtype;
  const char* layout;
  const char* group_layout;
  const char* out_dtype;
  int64_t n;
  int64_t k;
  int64_t groups;
  int32_t accumulate;
  const char* parameters; /* Any of the family's, as in "heads=64,dtype=fp8". */
  int32_t zero_padding;   /* KILN_LAUNCH_ZERO_PADDING says the same. */
} kiln_problem;

enum {
  /* Programmatic dependent launch: start while the stream's previous kernel drains. */
  KILN_LAUNCH_PDL = 1 << 0,
  /* No kernel still running writes B or its scales, so they may be read before it ends. */
  KILN_LAUNCH_CONSTANT_WEIGHTS = 1 << 1,
  /* A row's result does not depend on M. Selects another plan. */
  KILN_LAUNCH_BATCH_INVARIANT = 1 << 2,
  /* Check the operands and load the kernel, but launch nothing. Fetches under either policy. */
  KILN_LAUNCH_LOAD_ONLY = 1 << 3,
  /* Contiguous groups only: write zeros to the rows of D that pad them. Selects another plan. */
  KILN_LAUNCH_ZERO_PADDING = 1 << 4,
  /* A miss returns KILN_NOT_PREPARED, whatever the policy and the other flags, and is not counted.
   */
  KILN_LAUNCH_NO_FETCH = 1 << 5,
  /* A miss that fetches loads the problem's kernels for every M, or none if it fails. */
  KILN_LAUNCH_FETCH_PLAN = 1 << 6,
};

typedef struct kiln_launch_options {
  size_t struct_size;
  void* stream;     /* A CUstream of the current context. */
  uint32_t flags;   /* KILN_LAUNCH_* */
  int32_t sm_count; /* Multiprocessors to use. Default: all. Selects another plan. */
  /* For kiln_op_launch: chooses the variant for this M, if the operands only give room for more. */
  int64_t expected_m;
} kiln_launch_options;

/* Loads into the current context every kernel that `problem` needs for M up to `max_m` (0: any M),
 * under the same `options` as the launches to come. Loading waits for the GPU's queued work, so
 * call this before serving. */
kiln_status kiln_prepare(kiln_client* client, const kiln_problem* problem, int64_t max_m,
                         const kiln_launch_options* options);

/* Has the daemon start on the kernels that kiln_prepare would load, and returns without waiting
 * for them. Call this as early as a problem is known, such as when its weights load. */
kiln_status kiln_announce(kiln_client* client, const kiln_problem* problem, int64_t max_m,
                          const kiln_launch_options* options);

/* Launches a problem that has no scalars, for a caller who knows its operands and its M. Once the
 * kernel is loaded this makes no RPC, allocation or sync, and can be captured in a graph. */
kiln_status kiln_launch(kiln_client* client, const kiln_problem* problem, int64_t m,
                        const kiln_tensor* const* operands, size_t operand_count,
                        const kiln_launch_options* options);

/* ---- Any family, by name ---- */

typedef struct kiln_operand {
  const char* name;
  int32_t dtype;       /* A kiln_dtype. */
  int32_t is_optional; /* A launch may pass null. */
  int32_t is_written;
} kiln_operand;

/* A problem that the daemon has checked, and what its launches take. Only kiln_op_open makes one.
 */
typedef struct kiln_op {
  const kiln_problem* problem; /* For kiln_prepare and kiln_announce. */
  const kiln_operand* operands;
  size_t operand_count;
  const char* const* scalars; /* Their names. */
  size_t scalar_count;
  /* The operand "workspace", if there is one, holds at least the first plus M times the second. It
   * starts at a multiple of 16 bytes, and no other launch may use it at the same time. */
  int64_t workspace_bytes;
  int64_t workspace_bytes_per_m;
} kiln_op;

/* Asks the daemon about the family `name` with `parameters`, as in "n=4096,k=7168", which may be
 * null. `kiln families` lists both. This needs no GPU and compiles nothing. */
kiln_status kiln_op_open(kiln_client* client, const char* name, const char* parameters,
                         const kiln_op** op);

/* Loaded kernels belong to the client, and stay. */
void kiln_op_close(const kiln_op* op);

/* As kiln_launch, with M read off the operands. Operands and scalars are in the order of `op`. */
kiln_status kiln_op_launch(kiln_client* client, const kiln_op* op,
                           const kiln_tensor* const* operands, size_t operand_count,
                           const double* scalars, size_t scalar_count,
                           const kiln_launch_options* options);

/* ---- Short forms, which derive the problem from the operands ----
 *
 * A is [M, K] and B is [N, K], whichever axis is contiguous. FP8 operands come with fp32 scales of
 * any strides: [M, ceil(K/128)] for A and [ceil(N/128), ceil(K/128)] for B. */

/* D = A * B^T. */
kiln_status kiln_fp8_gemm(kiln_client* client, const kiln_tensor* a, const kiln_tensor* a_scales,
                          const kiln_tensor* b, const kiln_tensor* b_scales, const kiln_tensor* d,
                          const kiln_launch_options* options);

/* D = A * B^T + C. `c` may be null, or `d` itself. */
kiln_status kiln_bf16_gemm(kiln_client* client, const kiln_tensor* a, const kiln_tensor* b,
                           const kiln_tensor* c, const kiln_tensor* d,
                           const kiln_launch_options* options);

/* How a tensor on the device assigns rows of A to the G matrices of B [G, N, K]. Rows of D outside
 * every group are left as they are, unless KILN_LAUNCH_ZERO_PADDING covers them. */
typedef enum kiln_group_layout {
  /* Contiguous: int32 [M], each row's group, or -1 for the padding that ends a group. Groups start
   * at multiples of 128. */
  KILN_GROUPS_INDEX = 1,
  /* Contiguous: int32 [G] end rows; a group starts at the previous end rounded up to 128. */
  KILN_GROUPS_PREFIX_SUM = 2,
  /* Masked: int32 [G] valid rows. A, its scales and D gain a leading G. */
  KILN_GROUPS_COUNTS = 3,
  /* Stacked with no padding: int64 [G] sizes, or int32 [G] end rows. */
  KILN_GROUPS_SIZES = 4,
  KILN_GROUPS_OFFSETS = 5,
} kiln_group_layout;

/* `expected_m`, the usual rows of one group, is a hint that only masked groups read. */
kiln_status kiln_fp8_grouped_gemm(kiln_client* client, const kiln_tensor* a,
                                  const kiln_tensor* a_scales, const kiln_tensor* b,
                                  const kiln_tensor* b_scales, const kiln_tensor* d,
                                  const kiln_tensor* groups, kiln_group_layout layout,
                                  int64_t expected_m, const kiln_launch_options* options);

kiln_status kiln_bf16_grouped_gemm(kiln_client* client, const kiln_tensor* a, const kiln_tensor* b,
                                   const kiln_tensor* d, const kiln_tensor* groups,
                                   kiln_group_layout layout, int64_t expected_m,
                                   const kiln_launch_options* options);

/* HyperConnection pre-norm: bf16 A and fp32 B in TF32 give fp32 D [M, N] and each row's sum of
 * squares [M]. With a leading S on both outputs, they hold S partial sums over K. */
kiln_status kiln_hc_prenorm_gemm(kiln_client* client, const kiln_tensor* a, const kiln_tensor* b,
                                 const kiln_tensor* d, const kiln_tensor* square_sums,
                                 const kiln_launch_options* options);

#ifdef __cplusplus
}
#endif

#endif /* KILN_KILN_H_ */
