// Sums each row of a matrix with CUB. Launch one block of kThreads for each row.
#include <cstdint>
#include <cub/block/block_reduce.cuh>

template <typename T, int kThreads>
__global__ void row_sums(const T* matrix, T* sums, int32_t columns) {
  using BlockReduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename BlockReduce::TempStorage storage;

  const T* row = matrix + int64_t{blockIdx.x} * columns;
  T partial = 0;
  for (int column = threadIdx.x; column < columns; column += kThreads) partial += row[column];
  const T sum = BlockReduce(storage).Sum(partial);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
