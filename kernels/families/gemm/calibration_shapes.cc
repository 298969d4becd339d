#include "kernels/families/gemm/calibration_shapes.h"

namespace kiln::kernels::gemm {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): the compiler counts the rows.
constexpr Weights kDenseTraining[] = {
    {2112, 7168},  {24576, 1536}, {32768, 512},                  // DeepSeek-V3, TP1
    {7168, 16384}, {4096, 7168},  {7168, 2048},                  //
    {3072, 1536},  {4096, 512},   {4608, 7168},                  // DeepSeek-V3, TP8
    {512, 7168},   {7168, 256},                                  //
    {1280, 8192},  {8192, 1024},  {7168, 8192},  {8192, 3584},   // Llama 3.1 70B, TP8
    {5120, 5120},  {5120, 4096},  {6400, 5120},  {5120, 3200},   // Qwen3 32B, TP2 and TP8
    {2304, 4096},  {4096, 2048},                                 // Qwen3 235B, TP4
    {5120, 2048},  {6144, 4096},                                 // Qwen3 30B; Mixtral 8x7B
    {4096, 14336}, {16384, 2048}, {2048, 8192},                  // Llama 3.1 8B, 405B; 3.2 1B
    {1792, 5120},  {6144, 2560},  {7680, 5120},                  // GLM-4.5; Qwen3 4B; Phi-4
    {768, 4096},   {1024, 2048},  {1152, 1024},  {1536, 5120},   // The range between
    {1664, 11264}, {1920, 3072},  {2048, 2560},  {2560, 1280},   //
    {2688, 10752}, {2880, 4096},  {3328, 6656},  {3456, 2304},   //
    {3584, 3584},  {4096, 1024},  {5376, 2688},  {6144, 6144},   //
    {8704, 4352},  {9216, 2304},  {10240, 8192}, {12288, 4096},  //
    {13312, 1664}, {18432, 7168},                                //
    {2048, 4608},  {4608, 9216},                                 // Gemma 2 27B, TP4
    {8192, 3840},  {3840, 7680},                                 // Gemma 3 12B, TP1 and TP2
    {1792, 12288}, {12288, 3584},                                // Mistral Large 2, TP8
    {13824, 5120}, {5120, 13824},                                // OLMo 2 13B, TP2 and TP1
    {9216, 3072},  {3072, 8192},                                 // Phi-3 mini
    {2048, 1536},  {1536, 8960},                                 // Qwen2.5 1.5B
    {2304, 8192},  {8192, 2048},                                 // Falcon 40B, TP4
    {5632, 8192},  {8192, 2816},                                 // Command R 35B, TP8
    {10240, 7168}, {7168, 5120},                                 // Yi 34B, TP4
    {3584, 3072},  {3072, 12288},                                // StarCoder2 3B
    {13824, 1152}, {1152, 6912},                                 // Gemma 3 1B
    {2304, 3584},  {3584, 9472},                                 // Qwen2.5 7B, TP2
    {2048, 6144},  {6144, 1536},                                 // InternLM2 20B, TP4
    {12800, 4096}, {4096, 6400},                                 // Granite 3 8B, TP2
    {4096, 2304},  {2304, 9216},                                 // Gemma 2 2B
    {22016, 2048}, {2048, 11008},                                // SmolLM3 3B
    {3584, 5120},  {5120, 13696},                                // EXAONE 3.5 32B, TP2
    {1408, 4608},  {4608, 1152},                                 // StarCoder2 7B, TP4
    {1536, 384},   {2560, 640},   {3584, 512},   {4096, 768},    // Short K
    {5120, 640},   {9216, 896},                                  //
    {640, 5120},   {896, 9728},   {1280, 4096},  {256, 7168},    // Narrow N
    {384, 4096},   {512, 2048},   {512, 3584},   {576, 7168},    //
    {768, 2048},   {768, 12288},  {1024, 4096},  {1024, 8192},   //
    {1280, 2560},  {1536, 2048},  {1536, 7168},                  //
    {3072, 5120},  {5120, 6912},                                 // Seed-OSS 36B, TP4
    {11520, 2304}, {2304, 5760},                                 // MiniCPM 2B
    {1024, 6144},  {6144, 768},                                  // DBRX, TP8
    {5376, 8192},  {8192, 5376},                                 // Apertus 70B, TP8
    {2688, 7168},  {7168, 896},                                  // MPT 30B, TP8
    {13824, 2560}, {2560, 6912},                                 // StableLM 3B
    {1152, 7168},  {7168, 4864},   // Arctic: attention at TP8, and an expert
    {3840, 5120},  {5120, 1280},   // Baichuan2 13B, TP4
    {2304, 6144},  {6144, 3072},   // GPT-NeoX 20B, TP8
    {5376, 14336}, {14336, 1792},  // BLOOM 176B, TP8
    {3456, 9216},  {9216, 1152},   // OPT 66B, TP8
    {1280, 2048},  {2048, 2816},   // TinyLlama 1.1B, TP2
};
constexpr Weights kDenseHeldOut[] = {
    {4992, 6656},  {6656, 4480},   // LLaMA 33B, TP4
    {1536, 4096},  {4096, 2688},   // Nemotron-H 8B: attention at TP4, MLP at TP8
    {4608, 12288}, {12288, 1536},  // OPT 175B, TP8
    {1920, 2560},  {2560, 2560},   // Phi-2, TP4
    {2688, 18432}, {18432, 2304},  // Nemotron-4 340B, TP8
    {1280, 3072},  {3072, 4096},   // Llama 3.2 3B: attention at TP4, MLP at TP2
};
constexpr Weights kExpertTraining[] = {
    {4096, 7168, 8},  {7168, 2048, 8}, {4096, 7168, 4},
    {7168, 2048, 32}, {512, 7168, 64}, {7168, 256, 64},
};
constexpr Weights kExpertHeldOut[] = {
    {3072, 4096, 16}, {4096, 1536, 16},  // Qwen3 235B, EP8
    {1536, 2048, 32}, {2048, 768, 32},   // Qwen3 30B, EP4
    {3584, 4096, 8},  {4096, 1792, 8},   // Mixtral 8x7B, TP8
};
// NOLINTEND(modernize-avoid-c-arrays)

void Write(const Weights& weights, CalibrationShapes::Weights& message) {
  message.set_n(weights.n);
  message.set_k(weights.k);
  message.set_groups(weights.groups);
}

}  // namespace

CalibrationShapes DescribeShapes(int64_t least_m, int64_t most_m, std::span<const Weights> training,
                                 std::span<const Weights> held_out) {
  CalibrationShapes shapes;
  shapes.set_least_m(least_m);
  shapes.set_most_m(most_m);
  for (const Weights& weights : training) Write(weights, *shapes.add_training());
  for (const Weights& weights : held_out) Write(weights, *shapes.add_held_out());
  return shapes;
}

CalibrationShapes DenseShapes() { return DescribeShapes(1, 8192, kDenseTraining, kDenseHeldOut); }

CalibrationShapes ExpertShapes(int64_t least_m, int64_t most_m) {
  return DescribeShapes(least_m, most_m, kExpertTraining, kExpertHeldOut);
}

}  // namespace kiln::kernels::gemm
