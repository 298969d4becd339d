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
            {1.34026, 0,        0.235168,  0.305258, 0.0801711, 0.382372, 0,
             1.10042, 0.244002, 0.0143734, 0,        0.19328,   0.158511, 0,
             0,       0,        0.0055102, 0.191868, 1.21938,   0}),
      Model(WgmmaPath(), "bf16", kCard,
            {0.845635,  0,        0.0329206, 0.262902, 0.175058,  0.405931,  0.0440271,
             1.32136,   0.188495, 0,         0.02,     0.0802734, 0.0749733, 0,
             0.0387766, 0,        0.0226605, 0.111554, 1.0933,    0.0396018}),
      Model(WgmmaPath(), "tf32", kCard,
            {1.58298, 0.352942, 0.103946,  4.50672, 0,       0,    0,    0, 3.69565,  0.00611335,
             0.02,    0.02,     0.0931565, 0,       4.16652, 0.04, 0.12, 0, 0.449242, 0.0541662}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
