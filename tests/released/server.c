/* A server that is compiled against the released kiln.h. Only its first GEMM is prepared. */
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

enum { kRows = 128, kSide = 256, kGroups = 2 };

static void Check(kiln_status status) {
  if (status == KILN_OK) return;
  fprintf(stderr, "%s\n", kiln_last_error());
  exit(1);
}

/* The fake driver reads no operand, so any aligned address will do. */
static kiln_tensor Matrix(kiln_dtype dtype, int64_t rows, int64_t columns) {
  return (kiln_tensor){(void*)0x700000000000, dtype, 2, {rows, columns}, {columns, 1}};
}

int main(void) {
  kiln_client* client = NULL;
  Check(kiln_client_create(NULL, &client));
  const kiln_launch_options pdl = {.struct_size = sizeof(pdl), .flags = KILN_LAUNCH_PDL};

  const kiln_problem problem = {.struct_size = sizeof(problem), .n = kSide, .k = kSide};
  Check(kiln_prepare(client, &problem, 8, &pdl));
  const kiln_tensor x = Matrix(KILN_FP8_E4M3, 8, kSide), x_scales = Matrix(KILN_FP32, 8, 2);
  const kiln_tensor w = Matrix(KILN_FP8_E4M3, kSide, kSide), w_scales = Matrix(KILN_FP32, 2, 2);
  const kiln_tensor y = Matrix(KILN_BF16, 8, kSide);
  Check(kiln_fp8_gemm(client, &x, &x_scales, &w, &w_scales, &y, &pdl));

  const kiln_tensor a = Matrix(KILN_BF16, kRows, kSide), b = Matrix(KILN_BF16, kSide, kSide);
  Check(kiln_bf16_gemm(client, &a, &b, &a, &a, &pdl));
  const kiln_tensor experts = {
      b.data, KILN_BF16, 3, {kGroups, kSide, kSide}, {kSide * kSide, kSide, 1}};
  const kiln_tensor ends = {b.data, KILN_INT32, 1, {kGroups}, {1}};
  Check(kiln_bf16_grouped_gemm(client, &a, &experts, &a, &ends, KILN_GROUPS_PREFIX_SUM, 0, &pdl));

  const kiln_tensor mix = Matrix(KILN_FP32, 24, kSide), mixed = Matrix(KILN_FP32, kRows, 24);
  const kiln_tensor squares = {b.data, KILN_FP32, 1, {kRows}, {1}};
  Check(kiln_hc_prenorm_gemm(client, &a, &mix, &mixed, &squares, &pdl));

  kiln_client_stats stats = {.struct_size = sizeof(stats)};
  Check(kiln_client_get_stats(client, &stats));
  printf("%d loads, %d misses\n", (int)stats.module_loads, (int)stats.launch_misses);
  return 0;
}
