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
            {0.880575,  0.394684,  0.287477,  0.208448,  2.41923,   0.95126,   0.303874,
             0.0528179, 0.142241,  0.0843805, 0.392101,  0.0559567, 0.237181,  1.83533,
             0.147254,  0.0820787, 0.0562195, 0.0717134, 0.22272,   0.0480737, 0.73057,
             0.412304,  1.44168,   0.109073,  0.0850659}),
      Model(WgmmaPath(), "bf16", kCard,
            {0.980367,  0.397216,  0.350363,  0.0922355, 0.375659,  0.9565,   0.210983,
             0.0312537, 0.0736041, 0.0678243, 0.380933,  0.0548432, 0,        1.28694,
             0.121687,  0.0676886, 0.099987,  0,         0.481257,  0.049414, 0.685066,
             0.396309,  1.304,     0.0640488, 0.129509}),
      Model(WgmmaPath(), "tf32", kCard,
            {0,        0,        0,       0,       0,        1.06484, 0.256474, 0, 0.489215,
             0.112993, 0.882851, 0,       1.29849, 0.13,     0.05,    0,        0, 0.04,
             0,        10.4239,  19.5989, 1.88888, 0.135542, 0,       0}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
