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
            {1.04584,  0.412998,  0.262656,  0.242421, 1.55844,   0.888668,  0.184098,
             0.122512, 0.124221,  0.104757,  0.316835, 0.0928192, 0.686674,  0.123096,
             1.88496,  0.0753803, 0.0806107, 0.232104, 0.210319,  0.0428276, 0.623931,
             0.313688, 1.57632,   0.0994378, 0.111408}),
      Model(WgmmaPath(), "bf16", kCard,
            {0.767574, 0.488398,  0.467095,  0.151697, 0,         0.8988,    0.133448,
             0.150763, 0.121585,  0.0818153, 0.345718, 0.0647132, 0.209523,  0.142213,
             2.6479,   0.0453628, 0.0804124, 0.312894, 0.30409,   0.0549537, 0.860382,
             0.461962, 1.53056,   0.0937691, 0.0418245}),
      Model(WgmmaPath(), "tf32", kCard,
            {0,    0,       0,       0,       14.0686, 1.005, 0,        0.278453, 0.0703461,
             0,    1.24082, 0,       7.33928, 0.13,    0.05,  0.189062, 0,        0.04,
             0.06, 10.4239, 12.5808, 1.75397, 0,       0,     0}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
