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
  return {
      Model(WgmmaPath(), "fp8", "",
            {1.3,  0.3, 0.3,  0.1,  0.02, 0.1,  0.05, 0.05, 0.4, 0.15, 0.02,
             0.15, 0.1, 0.15, 0.06, 0.2,  0.03, 0.05, 0.07, 0.5, 1.3,  0.1}),
      Model(WgmmaPath(), "bf16", "",
            {1.3,  0.3, 0.3,  0.1,  0.02, 0.1,  0.05, 0.05, 0.4, 0.15, 0.02,
             0.15, 0.1, 0.15, 0.06, 0.2,  0.03, 0.05, 0.07, 0.5, 1.3,  0.1}),
      Model(WgmmaPath(), "tf32", "",
            {1.3,  0.3, 0.3,  0.1,  0.02, 0.1,  0.05, 0.05, 0.4, 0.15, 0.02,
             0.15, 0.1, 0.15, 0.06, 0.2,  0.03, 0.05, 0.07, 0.5, 1.3,  0.1}),
      Model(MmaPath(), "fp8", "", {2, 0.6, 0.3, 0.3, 0.5, 0.5, 1, 0.5}),
      Model(MmaPath(), "bf16", "", {2, 0.6, 0.3, 0.3, 0.5, 0.5, 1, 0.5}),
      Model(MmaPath(), "tf32", "", {2, 0.6, 0.3, 0.3, 0.5, 0.5, 1, 0.5}),
  };
}

}  // namespace kiln::kernels
