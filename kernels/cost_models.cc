// The shipped coefficients, as `kiln calibrate` prints them.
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
            {1.2,  0.1,  0.3,  0.03,  0.12, 0.17, 0.2,   0.12, 0.5,  0.25, 0.05,
             0.15, 0.12, 0.17, 0.065, 0.05, 0.01, 0.045, 0.05, 0.42, 1.55, 0.2}),
      Model(WgmmaPath(), "bf16", kCard,
            {0.81094,  0,        0.11113,   0.190699, 0.134018,  0.38157,   0.0976287, 0,
             0.914387, 0.229838, 0,         0.100608, 0.0437581, 0.0689086, 0,         0,
             0,        0,        0.0284417, 0.415713, 0.965819,  0.307512}),
      Model(WgmmaPath(), "tf32", kCard,
            {0,    0,   0.398117, 4.17748, 0, 0,       0.235921, 0,    0,      1.92882, 0,
             0.15, 0.1, 0.113024, 0,       0, 2.64319, 0.05,     0.07, 11.278, 0,       1.94752}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
