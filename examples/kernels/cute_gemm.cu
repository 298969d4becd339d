// D = A * B^T on tensor cores with CuTe: A is [m, k] and B is [n, k] in fp16, D is [m, n] in fp32.
// Launch 128 threads for each tile, in a grid of (m / kTileM, n / kTileN). The tile's sides are
// multiples of 32 and 16, and k is one of 16.
#include <cutlass/numeric_types.h>

#include <cute/tensor.hpp>

template <int kTileM, int kTileN>
__global__ void __launch_bounds__(128)
    cute_gemm(const cutlass::half_t* a, const cutlass::half_t* b, float* d, int m, int n, int k) {
  using namespace cute;
  const auto matrix = [](auto* data, int rows, int columns) {
    return make_tensor(make_gmem_ptr(data), make_shape(rows, columns), LayoutRight{});
  };
  const Shape<Int<kTileM>, Int<kTileN>, _16> tile;
  const auto place = make_coord(blockIdx.x, blockIdx.y, _);
  const auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{});
  const auto thread = mma.get_slice(threadIdx.x);

  auto my_a = thread.partition_A(local_tile(matrix(a, m, k), tile, place, Step<_1, X, _1>{}));
  auto my_b = thread.partition_B(local_tile(matrix(b, n, k), tile, place, Step<X, _1, _1>{}));
  auto my_d = thread.partition_C(local_tile(matrix(d, m, n), tile, place, Step<_1, _1, X>{}));
  auto a_registers = thread.make_fragment_A(my_a(_, _, _, 0));
  auto b_registers = thread.make_fragment_B(my_b(_, _, _, 0));
  auto sums = thread.make_fragment_C(my_d);

  clear(sums);
  for (int step = 0; step < size<3>(my_a); ++step) {
    copy(my_a(_, _, _, step), a_registers);
    copy(my_b(_, _, _, step), b_registers);
    gemm(mma, a_registers, b_registers, sums);
  }
  copy(sums, my_d);
}
