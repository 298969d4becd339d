// An inference server in miniature. It prepares one FP8 layer at start-up, then reads batch sizes
// from standard input and serves each without ever waiting for the daemon or a compiler.
//
//   printf '1\n64\n4096\n' | server

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <iostream>
#include <kiln/kiln.hpp>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int64_t kN = 4096;
constexpr int64_t kK = 7168;
constexpr int64_t kMaxBatch = 4096;
constexpr int64_t kScaleBlock = 128;
constexpr uint8_t kFp8One = 0x38;

void Check(cudaError_t error) {
  if (error != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
  }
}

using DeviceBuffer = std::unique_ptr<void, cudaError_t (*)(void*)>;

template <typename Element>
DeviceBuffer Filled(int64_t count, Element value) {
  const std::vector<Element> host(count, value);
  void* device = nullptr;
  Check(cudaMalloc(&device, count * sizeof(Element)));
  DeviceBuffer buffer(device, cudaFree);
  Check(cudaMemcpy(device, host.data(), count * sizeof(Element), cudaMemcpyHostToDevice));
  return buffer;
}

float ReadBf16(const uint16_t* device) {
  uint16_t high_bits = 0;
  Check(cudaMemcpy(&high_bits, device, sizeof(high_bits), cudaMemcpyDeviceToHost));
  const uint32_t bits = uint32_t{high_bits} << 16;
  float value = 0;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

void Serve() {
  kiln::ClientOptions options;
  options.miss_policy = KILN_MISS_FAIL;
  const kiln::Client client(options);

  // Everything is 1, so every output is K.
  const DeviceBuffer weights = Filled(kN * kK, kFp8One);
  const DeviceBuffer inputs = Filled(kMaxBatch * kK, kFp8One);
  const DeviceBuffer scales = Filled(kMaxBatch * kK / kScaleBlock, 1.0F);
  const DeviceBuffer outputs = Filled(kMaxBatch * kN, uint16_t{0});

  kiln::Problem layer;
  layer.dtype = "fp8";
  layer.n = kN;
  layer.k = kK;
  client.Prepare(layer, kMaxBatch);
  std::cout << "ready with " << client.Stats().module_loads << " kernels\n";

  for (int64_t m = 0; std::cin >> m;) {
    if (m < 1 || m > kMaxBatch) {
      std::cout << "batch " << m << ": refused, the limit is 1 to " << kMaxBatch << "\n";
      continue;
    }
    client.Fp8Gemm(kiln::MakeTensor(inputs.get(), KILN_FP8_E4M3, {m, kK}),
                   kiln::MakeTensor(scales.get(), KILN_FP32, {m, kK / kScaleBlock}),
                   kiln::MakeTensor(weights.get(), KILN_FP8_E4M3, {kN, kK}),
                   kiln::MakeTensor(scales.get(), KILN_FP32, {kN / kScaleBlock, kK / kScaleBlock}),
                   kiln::MakeTensor(outputs.get(), KILN_BF16, {m, kN}));
    const float last = ReadBf16(static_cast<const uint16_t*>(outputs.get()) + m * kN - 1);
    std::cout << "batch " << m << ": last output " << last << "\n";
  }
}

}  // namespace

int main() {
  try {
    std::cout << "libkiln " << kiln_version() << "\n";
    Serve();
  } catch (const std::exception& error) {
    std::cerr << "server: " << error.what() << "\n";
    return 1;
  }
}
