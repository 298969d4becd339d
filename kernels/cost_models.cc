// The shipped coefficients, as `kiln calibrate` prints them. The Hopper ones are fitted to
// calibration/h100.jsonl.xz.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/path.h"
#include "kernels/plan.h"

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
            {0.922261, 0.378574,  0.275581,  0.313091, 1.81931,   0.898213,  0.350593,
             0.13505,  0.0710038, 0.0631317, 0.430538, 0.0782481, 0.445525,  0.0827161,
             1.92175,  0.0282683, 0.0615508, 0.21146,  0.31597,   0.0334738, 0.843919,
             0.318537, 1.3326,    0.124739,  0.0490201}),
      Model(WgmmaPath(), "bf16", kCard,
            {0.993091,  0.36938,    0.279243,  0.105683, 0,         0.940008,  0.242501,
             0.0259603, 0.00824427, 0.0421499, 0.361513, 0.0610576, 0.159369,  0.136649,
             0.620395,  0.0431228,  0.0267261, 0.383736, 0.242368,  0.0547824, 0.850026,
             0.372878,  1.38629,    0.0844141, 0.0239024}),
      Model(
          WgmmaPath(), "tf32", kCard,
          {1.05007,   0,        0,       0,       0,       1.06141,   0.109632, 0.358448, 0.158189,
           0.0630257, 0.841805, 0,       4.12385, 0.13,    0.05,      0.189062, 0,        0.04,
           0.06,      10.4239,  22.0179, 1.09394, 1.01672, 0.0112357, 0}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
