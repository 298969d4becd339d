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
            {0.823455,  0.39705,   0.280824,  0.203355,  3.15393,   0.947276, 0.305337,
             0.0608925, 0.153492,  0.0821217, 0.378416,  0.0538063, 0.267958, 1.63994,
             0.148655,  0.0898088, 0.0674623, 0.0837492, 0.218166,  0.051773, 0.710852,
             0.419152,  1.51782,   0.107648,  0.0939189}),
      Model(WgmmaPath(), "bf16", kCard,
            {0.946201, 0.408798,  0.302552,  0.0536122, 1.44844,   0.963012,  0.195698,
             0.030835, 0.059784,  0.0598194, 0.38071,   0.0526719, 0,         1.17955,
             0.136756, 0.0795088, 0.0429774, 0,         0.480943,  0.0500458, 0.599983,
             0.365637, 1.3951,    0.0571941, 0.148707}),
      Model(WgmmaPath(), "tf32", kCard,
            {0.00982, 0,        0,       0,       0,    1.06505, 1.48249, 0, 0.504856,
             0.11291, 0.940551, 0,       1.26635, 0.13, 0.05,    0,       0, 0.04,
             0,       10.4239,  16.9622, 1.8597,  0,    0,       0}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
