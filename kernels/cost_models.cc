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
            {0.866808,  0.394924, 0.285571,  0.232232,  2.47016,   0.950267,  0.295653,
             0.0562867, 0.158652, 0.0844927, 0.387018,  0.0552585, 0.20606,   1.71632,
             0.12616,   0.079897, 0.0672238, 0.0618887, 0.236697,  0.0479384, 0.737004,
             0.382934,  1.52273,  0.172305,  0.0257243}),
      Model(WgmmaPath(), "bf16", kCard,
            {1.09068,   0.414474,  0.260434,  0.106385, 1.28255,   0.944175,  0.222145,
             0.0359303, 0.100256,  0.0699915, 0.343475, 0.0503079, 0,         1.19218,
             0.112632,  0.0634232, 0.114678,  0,        0.526392,  0.0537528, 0.684505,
             0.409052,  1.32124,   0.0585832, 0.126697}),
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
