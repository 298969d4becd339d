// out = GELU(in + bias), narrowed to Out, with CUTLASS's vectors, activations and conversions.
// Launch one block for each row. The columns are a multiple of kWidth.
#include <cutlass/array.h>
#include <cutlass/epilogue/thread/activation.h>
#include <cutlass/numeric_conversion.h>

template <typename Out, int kWidth>
__global__ void bias_gelu(const cutlass::AlignedArray<float, kWidth>* in,
                          const cutlass::AlignedArray<float, kWidth>* bias,
                          cutlass::Array<Out, kWidth>* out, int columns) {
  using Vector = cutlass::Array<float, kWidth>;
  const cutlass::plus<Vector> add;
  const cutlass::epilogue::thread::GELU<Vector> gelu;
  const cutlass::NumericArrayConverter<Out, float, kWidth> narrow;

  const int vectors = columns / kWidth;
  const size_t row = size_t{blockIdx.x} * vectors;
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) {
    out[row + i] = narrow(gelu(add(in[row + i], bias[i])));
  }
}
