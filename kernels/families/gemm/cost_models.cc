// The shipped coefficients, as `kiln calibrate` prints them. The Hopper ones are fitted to
// calibration/h100.jsonl.xz.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/core/plan.h"
#include "kernels/families/gemm/path.h"

namespace kiln::kernels {
namespace {

v1::CostModel Model(const PathTraits& path, absl::string_view dtype, absl::string_view gpu_model,
                    const std::vector<double>& coefficients) {
  v1::CostModel model;
  model.set_name(absl::StrCat(path.name, "-", dtype));
  for (const char* name : path.feature_names) model.add_feature_names(name);
  for (const double coefficient : coefficients) model.add_coefficients(coefficient);
  model.set_gpu_model(std::string(gpu_model));
  return model;
}

}  // namespace

std::vector<v1::CostModel> DefaultCostModels() {
  constexpr absl::string_view kCard = "NVIDIA H100 80GB HBM3";
  // Hopper widens FP8 for mma.sync. The cards that use this path mostly do not, so FP8 costs them
  // what BF16 does.
  const std::vector<double> mma = {1.82035,  0.648562, 0.369279, 0.273368,
                                   0.887202, 0.259708, 0.589748, 0.756891};
  return {
      Model(WgmmaPath(), "fp8", kCard,
            {0.856743,  0.264679,  0.224133, 0.551534,  0.203355,  0.0698375, 2.47485,   0.95938,
             0.288057,  0.0680722, 0.217277, 0.0673326, 0.254219,  0.0378776, 0.0546895, 0.418481,
             1.60105,   0.109381,  0.196876, 0.0877606, 0.0818238, 0.0496848, 0.197338,  0.389358,
             0.0588762, 0.453243,  0.206055, 0.325189,  1.42138,   0.054885,  0.0587285, 0.163042}),
      Model(WgmmaPath(), "bf16", kCard,
            {1.13763,   0.239386, 0.156048,  0.453669,  0.180427, 0,         0.581731,  0.962286,
             0.214413,  0,        0.0618862, 0.0506827, 0.27178,  0.03719,   0.0455428, 0,
             1.51903,   0.11104,  0.225385,  0.0788714, 0.134516, 0,         0.379268,  0.122959,
             0.0534431, 0.652082, 0.151814,  0.250267,  1.38098,  0.0366208, 0.0622376, 0.175585}),
      Model(WgmmaPath(), "tf32", kCard,
            {1.22415, 0,       0,        0,         0.865981, 0,    0,        0.967294,
             6.01439, 0,       0.476072, 0.0666267, 2.85958,  0,    0,        1.20548,
             0.13,    0.05,    0,        0,         0,        0.04, 0,        9.69184,
             10.4239, 6.32301, 0.708964, 0.380387,  0,        0,    0.141623, 0}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
