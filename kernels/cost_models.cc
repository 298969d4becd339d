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
            {0.826222, 0.397462,  0.279188,  0.202505,  0.189891,  3.12641,   0.947604,
             0.305699, 0.0597097, 0.153013,  0.0823625, 0.377216,  0.0536932, 0.266297,
             1.62658,  0.148895,  0.0900765, 0.0688237, 0.0840827, 0.217844,  0.0518031,
             0.711622, 0.423023,  1.51486,   0.103683,  0.0811056}),
      Model(WgmmaPath(), "bf16", kCard,
            {0.949754, 0.410712,  0.299752,  0.049344,  0.150096, 1.42352,   0.963268,
             0.19592,  0.0298806, 0.0601265, 0.0600702, 0.379705, 0.0525249, 0,
             1.16591,  0.136818,  0.0794986, 0.0438223, 0,        0.481087,  0.0499973,
             0.600061, 0.369462,  1.39362,   0.0537099, 0.132641}),
      Model(WgmmaPath(), "tf32", kCard,
            {0,       0,        0,        0,       0.952272, 0,    1.06404, 1.18772, 0,
             0.50983, 0.114688, 0.951381, 0,       1.39253,  0.13, 0.05,    0,       0,
             0.04,    0,        10.4239,  17.6369, 1.87143,  0,    0,       0}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
